from omop_gram.cli import main

main(prog_name="omop-gram")
