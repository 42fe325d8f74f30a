-- PostgreSQL's bulk way in.
COPY {{ table }} ({{ columns | names }}) FROM STDIN (FORMAT CSV)
