-- The CDM's primary and foreign keys among the vocabulary tables, and the rows that they need.
CREATE TABLE IF NOT EXISTS domain (domain_id varchar(20) PRIMARY KEY);
CREATE TABLE IF NOT EXISTS concept_class (concept_class_id varchar(20) PRIMARY KEY);
CREATE TABLE IF NOT EXISTS relationship (relationship_id varchar(20) PRIMARY KEY);
INSERT INTO domain SELECT DISTINCT domain_id FROM concept;
INSERT INTO concept_class SELECT DISTINCT concept_class_id FROM concept;
INSERT INTO relationship SELECT relationship_id FROM concept_relationship
    UNION VALUES ('Maps to'), ('Mapped from'), ('Concept replaced by'), ('Is a');
ALTER TABLE concept ADD PRIMARY KEY (concept_id);
ALTER TABLE vocabulary ADD PRIMARY KEY (vocabulary_id);
ALTER TABLE concept
    ADD FOREIGN KEY (domain_id) REFERENCES domain,
    ADD FOREIGN KEY (vocabulary_id) REFERENCES vocabulary,
    ADD FOREIGN KEY (concept_class_id) REFERENCES concept_class;
ALTER TABLE vocabulary ADD FOREIGN KEY (vocabulary_concept_id) REFERENCES concept;
ALTER TABLE concept_relationship
    ADD FOREIGN KEY (concept_id_1) REFERENCES concept,
    ADD FOREIGN KEY (concept_id_2) REFERENCES concept,
    ADD FOREIGN KEY (relationship_id) REFERENCES relationship;
ALTER TABLE source_to_concept_map
    ADD FOREIGN KEY (source_concept_id) REFERENCES concept,
    ADD FOREIGN KEY (target_concept_id) REFERENCES concept,
    ADD FOREIGN KEY (target_vocabulary_id) REFERENCES vocabulary;
