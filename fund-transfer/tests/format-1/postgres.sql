SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.refuse_ledger_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN RAISE 'the ledger is append-only'; END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.accounts (
    number text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    name text NOT NULL,
    address text NOT NULL,
    currency text NOT NULL
);
CREATE TABLE public.balances (
    account text NOT NULL COLLATE pg_catalog."C",
    balance bigint NOT NULL,
    currency text NOT NULL,
    CONSTRAINT balances_balance_check CHECK ((balance >= 0))
)
WITH (fillfactor='50');
CREATE TABLE public.entries (
    account text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    amount bigint NOT NULL,
    currency text NOT NULL
);
CREATE TABLE public.ledger_head (
    posted bigint NOT NULL,
    refused bigint NOT NULL
);
CREATE TABLE public.postings (
    seq bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    payer text,
    payee text,
    source_amount bigint NOT NULL,
    source_currency text NOT NULL,
    target_amount bigint NOT NULL,
    target_currency text NOT NULL,
    rate text NOT NULL,
    beneficiary text,
    mode text,
    created_at bigint NOT NULL,
    CONSTRAINT postings_source_amount_check CHECK ((source_amount > 0)),
    CONSTRAINT postings_target_amount_check CHECK ((target_amount > 0))
);
CREATE TABLE public.schema_versions (
    name text NOT NULL,
    version bigint NOT NULL
);
INSERT INTO public.accounts VALUES ('1001', 'Savings', 'Zoë O''Neil', '1 Main St', 'INR');
INSERT INTO public.accounts VALUES ('1002', 'Savings', 'Zoë O''Neil', '1 Main St', 'USD');
INSERT INTO public.accounts VALUES ('1003', 'Savings', 'Zoë O''Neil', '1 Main St', 'JPY');
INSERT INTO public.accounts VALUES ('1004', 'Savings', 'Zoë O''Neil', '1 Main St', 'KWD');
INSERT INTO public.accounts VALUES ('1005', 'Savings', 'Zoë O''Neil', '1 Main St', 'USD');
INSERT INTO public.balances VALUES ('1003', 1, 'JPY');
INSERT INTO public.balances VALUES ('1002', 3000, 'USD');
INSERT INTO public.balances VALUES ('1001', 89700, 'INR');
INSERT INTO public.balances VALUES ('1004', 1000000001034499, 'KWD');
INSERT INTO public.entries VALUES ('funding:INR', 1, -100000, 'INR');
INSERT INTO public.entries VALUES ('1001', 1, 100000, 'INR');
INSERT INTO public.entries VALUES ('funding:KWD', 2, -999999999999999, 'KWD');
INSERT INTO public.entries VALUES ('1004', 2, 999999999999999, 'KWD');
INSERT INTO public.entries VALUES ('1001', 3, -300, 'INR');
INSERT INTO public.entries VALUES ('1002', 3, 3104, 'USD');
INSERT INTO public.entries VALUES ('exchange:INR', 3, 300, 'INR');
INSERT INTO public.entries VALUES ('exchange:USD', 3, -3104, 'USD');
INSERT INTO public.entries VALUES ('1002', 4, -7, 'USD');
INSERT INTO public.entries VALUES ('1003', 4, 1, 'JPY');
INSERT INTO public.entries VALUES ('exchange:USD', 4, 7, 'USD');
INSERT INTO public.entries VALUES ('exchange:JPY', 4, -1, 'JPY');
INSERT INTO public.entries VALUES ('1002', 5, -97, 'USD');
INSERT INTO public.entries VALUES ('funding:USD', 5, 97, 'USD');
INSERT INTO public.entries VALUES ('1001', 6, -10000, 'INR');
INSERT INTO public.entries VALUES ('1004', 6, 1034500, 'KWD');
INSERT INTO public.entries VALUES ('exchange:INR', 6, 10000, 'INR');
INSERT INTO public.entries VALUES ('exchange:KWD', 6, -1034500, 'KWD');
INSERT INTO public.ledger_head VALUES (6, 1);
INSERT INTO public.postings VALUES (1, 'D1', NULL, '1001', 100000, 'INR', 100000, 'INR', '1', NULL, NULL, 1799094522502);
INSERT INTO public.postings VALUES (2, 'D2', NULL, '1004', 999999999999999, 'KWD', 999999999999999, 'KWD', '1', NULL, NULL, 1799094522522);
INSERT INTO public.postings VALUES (3, 'T1', '1001', '1002', 300, 'INR', 3104, 'USD', '10.345', 'Zoë "Z" 💸', 'NEFT', 1799094522542);
INSERT INTO public.postings VALUES (4, 'T2', '1002', '1003', 7, 'USD', 1, 'JPY', '10.345', NULL, NULL, 1799094522562);
INSERT INTO public.postings VALUES (-1, 'T3', '1003', '1001', 500, 'JPY', 517250, 'INR', '10.345', NULL, NULL, 1799094522581);
INSERT INTO public.postings VALUES (5, 'W1', '1002', NULL, 97, 'USD', 97, 'USD', '1', NULL, NULL, 1799094522598);
INSERT INTO public.postings VALUES (6, 'T4', '1001', '1004', 10000, 'INR', 1034500, 'KWD', '10.345', NULL, NULL, 1799094522616);
INSERT INTO public.schema_versions VALUES ('fund-transfer', 1);
INSERT INTO public.schema_versions VALUES ('account-service', 1);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.balances
    ADD CONSTRAINT balances_pkey PRIMARY KEY (account);
ALTER TABLE ONLY public.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (account, seq);
ALTER TABLE ONLY public.postings
    ADD CONSTRAINT postings_id_key UNIQUE (id);
ALTER TABLE ONLY public.postings
    ADD CONSTRAINT postings_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.schema_versions
    ADD CONSTRAINT schema_versions_pkey PRIMARY KEY (name);
CREATE TRIGGER entries_never_change BEFORE DELETE OR UPDATE OR TRUNCATE ON public.entries FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_ledger_change();
CREATE TRIGGER postings_never_change BEFORE DELETE OR UPDATE OR TRUNCATE ON public.postings FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_ledger_change();
