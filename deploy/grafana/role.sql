-- A login for Grafana that can read the disclosure-safe history and no other table.
-- Run it in the store's database, once the store exists, as a user who may create roles:
--   GRAFANA_READER_PASSWORD=... psql --file role.sql STORE_URL
\set ON_ERROR_STOP on
\getenv password GRAFANA_READER_PASSWORD

SELECT 'CREATE ROLE threshold_monitor_reader'
WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'threshold_monitor_reader') \gexec

ALTER ROLE threshold_monitor_reader LOGIN NOINHERIT CONNECTION LIMIT 10 PASSWORD :'password';
ALTER ROLE threshold_monitor_reader SET default_transaction_read_only = on;
ALTER ROLE threshold_monitor_reader SET statement_timeout = '30s';

GRANT CONNECT ON DATABASE :"DBNAME" TO threshold_monitor_reader;
SELECT format('GRANT USAGE ON SCHEMA %I TO threshold_monitor_reader', current_schema) \gexec
GRANT SELECT ON published_history TO threshold_monitor_reader;
