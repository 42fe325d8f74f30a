{% extends "spark/hash.sql" %}
