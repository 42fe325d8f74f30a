"""i2b2's tables with their own column types, and its query for a term."""

from tests.writeback.site import Site

ONTOLOGY = """
CREATE TABLE i2b2 (
    c_hlevel int NOT NULL, c_fullname varchar(700) NOT NULL, c_name varchar(2000) NOT NULL,
    c_synonym_cd char(1) NOT NULL, c_visualattributes char(3) NOT NULL, c_basecode varchar(50), c_metadataxml text,
    c_facttablecolumn varchar(50) NOT NULL, c_tablename varchar(50) NOT NULL, c_columnname varchar(50) NOT NULL,
    c_columndatatype varchar(50) NOT NULL, c_operator varchar(10) NOT NULL, c_dimcode varchar(700) NOT NULL,
    m_applied_path varchar(700) NOT NULL, update_date timestamp NOT NULL, sourcesystem_cd varchar(50));
"""
FROM_THE_DIMENSION = r"""
INSERT INTO i2b2
SELECT LENGTH(concept_path) - LENGTH(REPLACE(concept_path, '\', '')) - 2, concept_path, COALESCE(name_char, ''), 'N',
       'LA', concept_cd, NULL, 'concept_cd', 'concept_dimension', 'concept_path', 'T', 'LIKE', concept_path, '@',
       TIMESTAMP '2020-01-01 00:00:00', 'DEMO'
FROM concept_dimension WHERE concept_cd LIKE 'LOINC:%';
"""


class I2b2Site(Site):
    tables = ("i2b2", "concept_dimension", "observation_fact")

    def facts_under(self, basecode):
        """By term: how many facts of each code i2b2's own query finds."""
        found = {}
        for (path,) in self.sql(f"SELECT c_dimcode FROM i2b2 WHERE c_basecode = '{basecode}' AND c_synonym_cd = 'N'"):
            pattern = path.replace("\\", "\\\\").replace("'", "''")
            found[path] = dict(
                self.sql(
                    rf"""SELECT concept_cd, COUNT(*) FROM observation_fact WHERE concept_cd IN (
                        SELECT concept_cd FROM concept_dimension WHERE concept_path LIKE '{pattern}%' ESCAPE '\'
                    ) GROUP BY concept_cd"""
                )
            )
        return found
