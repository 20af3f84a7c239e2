-- A simulated CDM 5.4 warehouse of {people} people, each with four visits about a year apart
-- and 20 measurements. Rows hold more columns than the cohort reads, and are not stored in
-- person order. There are primary keys on person, provider and visit, and no other index.
SELECT setseed(0.5);
CREATE SCHEMA cdm;
SET search_path = cdm;

CREATE TABLE concept (concept_id integer, concept_name varchar(255));
CREATE TABLE concept_ancestor (ancestor_concept_id integer, descendant_concept_id integer);
-- Of 20,000 drugs, 5% are statins and 15% antihypertensives; of 20,000 conditions, 1% are
-- infarctions and 2% diabetes.
INSERT INTO concept SELECT 2000000000 + i, 'Concept ' || i FROM generate_series(0, 59999) i;
INSERT INTO concept VALUES (43054909, 'Tobacco smoking status');
INSERT INTO concept_ancestor SELECT concept_id, concept_id FROM concept;
INSERT INTO concept_ancestor
SELECT CASE WHEN i < 1000 THEN 1545958 ELSE 1308216 END, 2000000000 + i
FROM generate_series(0, 3999) i;
INSERT INTO concept_ancestor
SELECT CASE WHEN i < 200 THEN 4329847 ELSE 201820 END, 2000020000 + i
FROM generate_series(0, 599) i;

CREATE TABLE provider AS
SELECT i AS provider_id, 38004446 AS specialty_concept_id, 1 + i % 20 AS care_site_id
FROM generate_series(1, 500) i;

CREATE TABLE person AS
SELECT i AS person_id, CASE WHEN random() < 0.55 THEN 8532 ELSE 8507 END AS gender_concept_id,
    1930 + i % 53 AS year_of_birth, 1 + i % 12 AS month_of_birth,
    1 + i % 28 AS day_of_birth, NULL::timestamp AS birth_datetime,
    (ARRAY[8527, 8527, 8527, 8516, 8515, 0])[1 + floor(random() * 6)] AS race_concept_id,
    CASE WHEN random() < 0.15 THEN 38003563 ELSE 38003564 END AS ethnicity_concept_id,
    md5(i::text) AS person_source_value
FROM generate_series(1, {people}) i;

CREATE TEMP VIEW people AS
SELECT i AS person_id, DATE '2010-01-01' + (i::bigint * 7919 % 2191)::int AS first_seen
FROM generate_series(1, {people}) i;

CREATE TABLE observation_period AS
SELECT person_id AS observation_period_id, person_id, first_seen AS observation_period_start_date,
    first_seen + 1200 + floor(random() * 1000)::int AS observation_period_end_date,
    32817 AS period_type_concept_id
FROM people;

CREATE TABLE visit_occurrence AS
SELECT person_id * 4 + visit AS visit_occurrence_id, person_id, 9202 AS visit_concept_id,
    day AS visit_start_date, day::timestamp AS visit_start_datetime, day AS visit_end_date,
    32817 AS visit_type_concept_id, 1 + person_id % 500 AS provider_id,
    1 + person_id % 20 AS care_site_id, 'Office visit'::varchar(50) AS visit_source_value
FROM generate_series(0, 3) visit, people, LATERAL (SELECT first_seen + visit * 380 AS day) _;

-- Five measurements a visit. One is a systolic pressure; at one visit in four, two are lipids.
CREATE TABLE measurement AS
SELECT visit_occurrence_id::bigint * 5 + slot AS measurement_id, person_id,
    concept AS measurement_concept_id, visit_start_date AS measurement_date,
    visit_start_datetime + interval '9 hours' AS measurement_datetime,
    NULL::varchar(10) AS measurement_time, 32817 AS measurement_type_concept_id,
    0 AS operator_concept_id,
    (CASE concept WHEN 3027114 THEN 125 WHEN 3007070 THEN 15 ELSE 85 END
        + floor((random() + random()) * CASE concept WHEN 3027114 THEN 75 ELSE 42 END)::int
    )::numeric AS value_as_number,
    0 AS value_as_concept_id, CASE slot WHEN 0 THEN 8876 ELSE 8840 END AS unit_concept_id,
    NULL::numeric AS range_low, NULL::numeric AS range_high, NULL::int AS provider_id,
    visit_occurrence_id, NULL::int AS visit_detail_id,
    '2093-3'::varchar(50) AS measurement_source_value, concept AS measurement_source_concept_id,
    'mg/dL'::varchar(50) AS unit_source_value, NULL::int AS unit_source_concept_id,
    NULL::varchar(50) AS value_source_value
FROM visit_occurrence, generate_series(0, 4) slot, LATERAL (
    SELECT CASE
        WHEN slot = 0 THEN 3004249
        WHEN slot > 2 OR (visit_occurrence_id::bigint * 2654435761 >> 12) % 4 > 0
            THEN 3020000 + slot
        WHEN slot = 1 THEN 3027114
        ELSE 3007070
    END AS concept
) _;

-- One drug a visit, more often a statin for the old; a diagnosis at every other visit; and a
-- smoking status and a procedure, each at one in four.
CREATE TABLE drug_exposure AS
SELECT visit_occurrence_id AS drug_exposure_id, person_id,
    2000000000 + floor(random() * (5000 + person_id % 53 * 280))::int AS drug_concept_id,
    visit_start_date + person_id % 40 AS drug_exposure_start_date,
    visit_start_datetime AS drug_exposure_start_datetime,
    visit_start_date + 130 AS drug_exposure_end_date, 32838 AS drug_type_concept_id,
    90::numeric AS quantity, 90 AS days_supply, provider_id, visit_occurrence_id,
    '617310'::varchar(50) AS drug_source_value
FROM visit_occurrence;

CREATE TABLE condition_occurrence AS
SELECT visit_occurrence_id AS condition_occurrence_id, person_id,
    2000020000 + floor(random() * 20000)::int AS condition_concept_id,
    visit_start_date AS condition_start_date, visit_start_datetime AS condition_start_datetime,
    32817 AS condition_type_concept_id, provider_id, visit_occurrence_id,
    'I21.9'::varchar(50) AS condition_source_value
FROM visit_occurrence WHERE random() < 0.5;

CREATE TABLE observation AS
SELECT visit_occurrence_id AS observation_id, person_id, 43054909 AS observation_concept_id,
    visit_start_date AS observation_date, visit_start_datetime AS observation_datetime,
    32817 AS observation_type_concept_id,
    CASE WHEN person_id % 7 = 0 THEN 45881517 ELSE 45879404 END AS value_as_concept_id,
    provider_id, visit_occurrence_id, '72166-2'::varchar(50) AS observation_source_value
FROM visit_occurrence WHERE random() < 0.25;

CREATE TABLE procedure_occurrence AS
SELECT visit_occurrence_id AS procedure_occurrence_id, person_id,
    CASE WHEN random() < 0.01 THEN 4336464 ELSE 2000040000 + person_id % 5000 END
        AS procedure_concept_id,
    visit_start_date AS procedure_date, 32817 AS procedure_type_concept_id, visit_occurrence_id
FROM visit_occurrence WHERE random() < 0.25;

CREATE TABLE death AS
SELECT person_id, observation_period_end_date AS death_date,
    2000020000 + floor(random() * 2000)::int AS cause_concept_id
FROM observation_period WHERE random() < 0.03;

ALTER TABLE person ADD PRIMARY KEY (person_id);
ALTER TABLE provider ADD PRIMARY KEY (provider_id);
ALTER TABLE visit_occurrence ADD PRIMARY KEY (visit_occurrence_id);
