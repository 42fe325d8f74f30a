CREATE TABLE concept (
    concept_id integer NOT NULL, concept_name varchar(255) NOT NULL, domain_id varchar(20) NOT NULL,
    vocabulary_id varchar(20) NOT NULL, concept_class_id varchar(20) NOT NULL, standard_concept varchar(1),
    concept_code varchar(50) NOT NULL, valid_start_date date NOT NULL, valid_end_date date NOT NULL,
    invalid_reason varchar(1));
CREATE TABLE vocabulary (
    vocabulary_id varchar(20) NOT NULL, vocabulary_name varchar(255) NOT NULL, vocabulary_reference varchar(255) NOT NULL,
    vocabulary_version varchar(255), vocabulary_concept_id integer NOT NULL);
CREATE TABLE concept_relationship (
    concept_id_1 integer NOT NULL, concept_id_2 integer NOT NULL, relationship_id varchar(20) NOT NULL,
    valid_start_date date NOT NULL, valid_end_date date NOT NULL, invalid_reason varchar(1));
CREATE TABLE source_to_concept_map (
    source_code varchar(50) NOT NULL, source_concept_id integer NOT NULL, source_vocabulary_id varchar(20) NOT NULL,
    source_code_description varchar(255), target_concept_id integer NOT NULL, target_vocabulary_id varchar(20) NOT NULL,
    valid_start_date date NOT NULL, valid_end_date date NOT NULL, invalid_reason varchar(1));
