--
-- PostgreSQL database dump
--

\restrict fixture

-- Dumped from database version 18.4
-- Dumped by pg_dump version 18.4

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: otel_traj; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA otel_traj;


--
-- Name: vector; Type: EXTENSION; Schema: -; Owner: -
--

CREATE EXTENSION IF NOT EXISTS vector WITH SCHEMA public;


--
-- Name: forget_judgement(); Type: FUNCTION; Schema: otel_traj; Owner: -
--

CREATE FUNCTION otel_traj.forget_judgement() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NEW.judged_at IS NOT NULL THEN
        NEW.searchable_summary := NULL;
    END IF;
    NEW.tags := ARRAY(SELECT tag FROM unnest(NEW.tags) tag WHERE tag <> ALL(NEW.judge_tags) OR tag = ANY(NEW.run_tags));
    NEW.judge_tags := '{}';
    NEW.lessons := '{}';
    NEW.judge_score := NULL;
    NEW.rank_score := NULL;
    NEW.score_reasoning := NULL;
    NEW.judge_state := NULL;
    NEW.judge_reason := NULL;
    NEW.judged_at := NULL;
    NEW.judge_model := NULL;
    NEW.judge_input_tokens := NULL;
    NEW.judge_output_tokens := NULL;
    NEW.judge_cost_usd := NULL;
    RETURN NEW;
END $$;


--
-- Name: words(text); Type: FUNCTION; Schema: otel_traj; Owner: -
--

CREATE FUNCTION otel_traj.words(text) RETURNS tsvector
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    AS $_$ SELECT strip(to_tsvector('pg_catalog.english', regexp_replace($1, '[[:punct:]]+', ' ', 'g'))) $_$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: api_keys; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.api_keys (
    id text NOT NULL COLLATE pg_catalog."C",
    hash bytea NOT NULL,
    organization_id text NOT NULL,
    name text,
    scopes text[] NOT NULL,
    ends_with text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    revoked_at timestamp with time zone
);


--
-- Name: embedding_models; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.embedding_models (
    model text NOT NULL COLLATE pg_catalog."C",
    used_at timestamp with time zone DEFAULT now() NOT NULL,
    backlog_queued boolean DEFAULT false NOT NULL
);


--
-- Name: embeddings; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.embeddings (
    trajectory_key bigint NOT NULL,
    model text NOT NULL COLLATE pg_catalog."C",
    task public.halfvec,
    summary public.halfvec NOT NULL
);


--
-- Name: join_keys; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.join_keys (
    organization_id text NOT NULL,
    trace_id text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: judge_calls; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.judge_calls (
    ticket bigint NOT NULL,
    tokens bigint NOT NULL,
    started boolean DEFAULT false NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


--
-- Name: judge_calls_ticket_seq; Type: SEQUENCE; Schema: otel_traj; Owner: -
--

ALTER TABLE otel_traj.judge_calls ALTER COLUMN ticket ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME otel_traj.judge_calls_ticket_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: judge_queue; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.judge_queue (
    trajectory_key bigint NOT NULL,
    revision integer NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    holder uuid
);


--
-- Name: judge_usage; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.judge_usage (
    day date NOT NULL,
    tokens bigint NOT NULL
);


--
-- Name: ledger; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.ledger (
    organization_id text NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    run_id text,
    successor_id text COLLATE pg_catalog."C",
    frozen boolean DEFAULT false NOT NULL,
    deleted boolean DEFAULT false NOT NULL,
    listed_at timestamp with time zone,
    reward double precision,
    reward_time_ns bigint
);


--
-- Name: migrations; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.migrations (
    version integer NOT NULL,
    name text NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: processing_queue; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.processing_queue (
    trajectory_key bigint NOT NULL,
    revision integer NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    attempts integer DEFAULT 0 NOT NULL
);


--
-- Name: reembedding_queue; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.reembedding_queue (
    model text NOT NULL COLLATE pg_catalog."C",
    trajectory_key bigint NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: search_words; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.search_words (
    trajectory_key bigint NOT NULL,
    words tsvector NOT NULL
);
ALTER TABLE ONLY otel_traj.search_words ALTER COLUMN words SET STATISTICS 300;


--
-- Name: staged; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.staged (
    organization_id text NOT NULL,
    trace_id text NOT NULL COLLATE pg_catalog."C",
    arrival bigint NOT NULL,
    format smallint NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE ONLY otel_traj.staged ALTER COLUMN body SET STORAGE EXTERNAL;


--
-- Name: staged_arrival_seq; Type: SEQUENCE; Schema: otel_traj; Owner: -
--

ALTER TABLE otel_traj.staged ALTER COLUMN arrival ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME otel_traj.staged_arrival_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: traces; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.traces (
    organization_id text NOT NULL,
    trace_id text NOT NULL COLLATE pg_catalog."C",
    first_seen_at timestamp with time zone DEFAULT now() NOT NULL,
    last_seen_at timestamp with time zone DEFAULT now() NOT NULL,
    relevant boolean NOT NULL,
    changed boolean DEFAULT true NOT NULL,
    due_at timestamp with time zone,
    expires_at timestamp with time zone,
    trajectory_ids text[] DEFAULT '{}'::text[] NOT NULL,
    error text,
    span_count bigint DEFAULT 0 NOT NULL,
    byte_count bigint DEFAULT 0 NOT NULL,
    is_full boolean DEFAULT false NOT NULL,
    attempts smallint DEFAULT 0 NOT NULL
);


--
-- Name: trajectories; Type: TABLE; Schema: otel_traj; Owner: -
--

CREATE TABLE otel_traj.trajectories (
    key bigint NOT NULL,
    organization_id text NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    agent_id text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    revision integer DEFAULT 1 NOT NULL,
    digest bytea,
    status text,
    outcome text,
    tools text[] DEFAULT '{}'::text[] NOT NULL,
    models text[] DEFAULT '{}'::text[] NOT NULL,
    group_id text,
    conversation_id text,
    user_id text,
    duration_ns bigint,
    step_count bigint,
    input_tokens bigint,
    output_tokens bigint,
    responses bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    tags text[] DEFAULT '{}'::text[] NOT NULL,
    run_tags text[] DEFAULT '{}'::text[] NOT NULL,
    reward double precision,
    direct_score double precision,
    reward_score double precision,
    judge_score double precision,
    rank_score double precision,
    outcome_score double precision GENERATED ALWAYS AS (COALESCE(direct_score, reward_score, judge_score)) STORED,
    score_reasoning text,
    processing_state text DEFAULT 'pending'::text NOT NULL,
    processing_error text,
    task text,
    searchable_summary text,
    lessons text[] DEFAULT '{}'::text[] NOT NULL,
    data json,
    judge_state text,
    judge_reason text,
    judged_at timestamp with time zone,
    judge_tags text[] DEFAULT '{}'::text[] NOT NULL,
    judge_model text,
    judge_input_tokens bigint,
    judge_output_tokens bigint,
    judge_cost_usd double precision,
    cost_usd double precision,
    model_calls bytea DEFAULT '\x'::bytea NOT NULL,
    tool_calls bytea DEFAULT '\x'::bytea NOT NULL,
    packed_data bytea,
    CONSTRAINT trajectories_direct_score_check CHECK (((direct_score >= (0)::double precision) AND (direct_score <= (1)::double precision))),
    CONSTRAINT trajectories_judge_score_check CHECK (((judge_score >= (0)::double precision) AND (judge_score <= (1)::double precision))),
    CONSTRAINT trajectories_rank_score_check CHECK (((rank_score >= (0)::double precision) AND (rank_score <= (1)::double precision))),
    CONSTRAINT trajectories_reward_score_check CHECK (((reward_score >= (0)::double precision) AND (reward_score <= (1)::double precision)))
);
ALTER TABLE ONLY otel_traj.trajectories ALTER COLUMN model_calls SET STORAGE MAIN;
ALTER TABLE ONLY otel_traj.trajectories ALTER COLUMN tool_calls SET STORAGE MAIN;
ALTER TABLE ONLY otel_traj.trajectories ALTER COLUMN packed_data SET STORAGE EXTERNAL;


--
-- Name: trajectories_key_seq; Type: SEQUENCE; Schema: otel_traj; Owner: -
--

ALTER TABLE otel_traj.trajectories ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME otel_traj.trajectories_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Data for Name: api_keys; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.api_keys (id, hash, organization_id, name, scopes, ends_with, created_at, revoked_at) FROM stdin;
key-bd4fb5d27ddc	\\xd55eb2a4f33953e0c5aa8fd2fac35dfbc559ae5b9748ea30b21a24bf696c6147	default	\N	{ingest,read,write}	Xsa3	2026-12-31 08:58:38.214783+00	\N
key-532b798833a2	\\x2f9c4f433f864c23c5b5d6fbb0b0d1154d0e05874000c5501c0753408935f514	acme	\N	{ingest,read,write}	l7gX	2026-12-31 08:58:38.218919+00	\N
key-99606438f10e	\\xe07e39f3bdd4629cfae29358190ad18c31a82230f210b481b4192869431ae366	default	\N	{ingest}	OAVT	2026-12-31 08:58:38.221316+00	\N
key-a96650338232	\\xc5ff8063455abfa9ebceba5d1f1209f6390ddc01ceba32bab7d62b9938e60811	default	\N	{ingest,read,write}	vuJc	2026-12-31 08:58:38.235076+00	2026-12-31 08:58:38.237383+00
\.


--
-- Data for Name: embedding_models; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.embedding_models (model, used_at, backlog_queued) FROM stdin;
tiny:8	2026-12-31 08:58:38.415856+00	t
small	2026-12-31 08:58:40.530528+00	t
\.


--
-- Data for Name: embeddings; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.embeddings (trajectory_key, model, task, summary) FROM stdin;
1	tiny:8	[0.05923462,-0.105529785,-0.23132324,-0.4519043,-0.3503418,0.13769531,0.19116211,-0.74121094]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
2	tiny:8	[0.05923462,-0.105529785,-0.23132324,-0.4519043,-0.3503418,0.13769531,0.19116211,-0.74121094]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
3	tiny:8	[-0.2788086,0.044708252,0.34375,-0.31933594,0.26416016,-0.02508545,0.45166016,-0.65234375]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
4	tiny:8	[0.4753418,-0.5151367,-0.37475586,0.13513184,-0.29711914,-0.36254883,-0.004322052,0.3605957]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
5	tiny:8	[-0.23254395,0.2512207,-0.40722656,-0.17163086,0.056121826,-0.2939453,0.18078613,-0.7519531]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
8	tiny:8	[-0.4506836,-0.07763672,0.2286377,-0.4892578,0.15002441,-0.09527588,0.38891602,0.5625]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
11	tiny:8	[-0.203125,0.13549805,0.07745361,0.55078125,-0.38891602,-0.56152344,-0.12121582,0.3864746]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
14	tiny:8	[0.113098145,0.38598633,0.28125,-0.2388916,-0.5449219,-0.064575195,0.39233398,0.4970703]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
13	tiny:8	[-0.4729004,0.5341797,0.20629883,-0.359375,-0.3935547,0.11431885,0.29785156,0.25]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
10	tiny:8	[0.18579102,-0.37597656,0.68896484,-0.27172852,0.2939453,-0.17199707,0.022277832,-0.39868164]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
12	tiny:8	[0.2890625,0.56933594,-0.57177734,-0.36791992,-0.1472168,-0.2409668,0.11529541,-0.19177246]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
17	tiny:8	[-0.41088867,-0.14282227,-0.1459961,0.11010742,0.31860352,-0.46069336,0.57666016,-0.3623047]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
16	tiny:8	[-0.41088867,-0.14282227,-0.1459961,0.11010742,0.31860352,-0.46069336,0.57666016,-0.3623047]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
15	tiny:8	[-0.41088867,-0.14282227,-0.1459961,0.11010742,0.31860352,-0.46069336,0.57666016,-0.3623047]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
19	tiny:8	[0.14318848,0.34179688,0.06008911,-0.18920898,-0.41137695,0.67578125,0.031921387,0.44311523]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
18	tiny:8	[-0.031829834,0.20751953,-0.34838867,0.6196289,0.10028076,0.58691406,-0.1706543,0.25927734]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
25	tiny:8	[-0.026992798,-0.17236328,-0.5727539,-0.07397461,0.11065674,-0.14733887,0.6567383,0.41333008]	[-0.63427734,0.41796875,-0.39501953,0.03970337,0.21386719,-0.060058594,0.4494629,-0.117248535]
23	tiny:8	[-0.2208252,0.36499023,0.50097656,0.59765625,-0.05529785,-0.4489746,-0.03277588,-0.06304932]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
22	tiny:8	[-0.2208252,0.36499023,0.50097656,0.59765625,-0.05529785,-0.4489746,-0.03277588,-0.06304932]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
24	tiny:8	\N	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
20	tiny:8	[-0.0024700165,0.65771484,-0.49389648,0.28466797,0.30444336,0.31201172,0.022445679,0.22802734]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
26	tiny:8	[0.18273926,-0.21020508,0.08746338,-0.3647461,0.3088379,0.48608398,0.66552734,-0.0859375]	[-0.2705078,-0.73291016,0.02748108,0.027999878,0.42895508,-0.068115234,-0.19360352,0.4025879]
\.


--
-- Data for Name: join_keys; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.join_keys (organization_id, trace_id, key) FROM stdin;
default	922766581e27a1c08a6a63ec24ede6a5	3dcc8d627d3897c0017456303ed93bf9
default	34b9b5df9e7769b10f4205b4907a70c4	<855db8843503b5f8ed78b50427014dde@5966665
default	34b9b5df9e7769b10f4205b4907a70c4	4b90dbfa1bf3823a324926a24d952aac@895000014
default	34b9b5df9e7769b10f4205b4907a70c4	<855db8843503b5f8ed78b50427014dde@5966666
default	34b9b5df9e7769b10f4205b4907a70c4	4b90dbfa1bf3823a324926a24d952aac@895000015
default	34b9b5df9e7769b10f4205b4907a70c4	<499d1cc6dcd269a8c9d0312ddb90888d@5966665
default	34b9b5df9e7769b10f4205b4907a70c4	<3ed8fffa90f5cb338d637ea1effbc2b7@5966666
default	34b9b5df9e7769b10f4205b4907a70c4	3dcc8d627d3897c0017456303ed93bf9
default	34b9b5df9e7769b10f4205b4907a70c4	<3ed8fffa90f5cb338d637ea1effbc2b7@5966665
default	34b9b5df9e7769b10f4205b4907a70c4	<499d1cc6dcd269a8c9d0312ddb90888d@5966666
default	7731af10506bf2efc6f877186d76b07f	3dcc8d627d3897c0017456303ed93bf9
default	ab2cd31ee315128862c33a4fb774eb53	43564b2b147696b8d77fe8ff0c8de754@895000028
default	ab2cd31ee315128862c33a4fb774eb53	<8c85f626981bd04767b6b89d54aa01d5@5966665
default	ab2cd31ee315128862c33a4fb774eb53	<239840953f3c3368f0d3c4837c4ecb7d@5966666
default	ab2cd31ee315128862c33a4fb774eb53	43564b2b147696b8d77fe8ff0c8de754@895000027
default	ab2cd31ee315128862c33a4fb774eb53	<239840953f3c3368f0d3c4837c4ecb7d@5966665
default	ab2cd31ee315128862c33a4fb774eb53	<902cc48fe769392300bc31f7d731fe67@5966666
default	ab2cd31ee315128862c33a4fb774eb53	<902cc48fe769392300bc31f7d731fe67@5966665
default	ab2cd31ee315128862c33a4fb774eb53	<8c85f626981bd04767b6b89d54aa01d5@5966666
default	98289fcd59a54a7bb1fee08f57124243	>0559207f648ec3288c4ad10b37ce9d7c@5966666
default	98289fcd59a54a7bb1fee08f57124243	1d98b27f03f8ede5b56bb7e8d7e95870@895000025
default	98289fcd59a54a7bb1fee08f57124243	>1f8faf34e5396a81845f0ae18b661770@5966666
default	98289fcd59a54a7bb1fee08f57124243	1d98b27f03f8ede5b56bb7e8d7e95870@895000024
default	b2715945795e8229451abd81f1d69ed7	<1f8faf34e5396a81845f0ae18b661770@5966665
default	b2715945795e8229451abd81f1d69ed7	<3b54af6a0996a1fe7c9e0036fc95be38@5966665
default	b2715945795e8229451abd81f1d69ed7	>08c5eb38a29616f218de6715a5b62206@5966666
default	b2715945795e8229451abd81f1d69ed7	4194d4ffac555720e989fa21bcbb38b8@895000026
default	b2715945795e8229451abd81f1d69ed7	>06ce513c374ef9d4ffe7a69cea2077b6@5966666
default	b2715945795e8229451abd81f1d69ed7	4194d4ffac555720e989fa21bcbb38b8@895000025
default	b2715945795e8229451abd81f1d69ed7	<eb19788c2a025dc98536e7e88c6f3879@5966666
default	b2715945795e8229451abd81f1d69ed7	<3b54af6a0996a1fe7c9e0036fc95be38@5966666
default	b2715945795e8229451abd81f1d69ed7	<1f8faf34e5396a81845f0ae18b661770@5966666
default	b2715945795e8229451abd81f1d69ed7	<eb19788c2a025dc98536e7e88c6f3879@5966665
default	ae658f33fe3b890b93f448b3a5aa3c82	<06ce513c374ef9d4ffe7a69cea2077b6@5966666
default	ae658f33fe3b890b93f448b3a5aa3c82	<cc207080d11cc8889d8fd798459e3ec1@5966665
default	ae658f33fe3b890b93f448b3a5aa3c82	<c687d1ddb9e741598d513882c040da86@5966666
default	ae658f33fe3b890b93f448b3a5aa3c82	<cc207080d11cc8889d8fd798459e3ec1@5966666
default	ae658f33fe3b890b93f448b3a5aa3c82	8d5b5de2b9162d9a24f580c632c84ee6@895000027
default	ae658f33fe3b890b93f448b3a5aa3c82	<06ce513c374ef9d4ffe7a69cea2077b6@5966665
default	ae658f33fe3b890b93f448b3a5aa3c82	>d1c1381572648c67a05f62a8bd047cb1@5966666
default	ae658f33fe3b890b93f448b3a5aa3c82	8d5b5de2b9162d9a24f580c632c84ee6@895000026
default	ae658f33fe3b890b93f448b3a5aa3c82	<c687d1ddb9e741598d513882c040da86@5966665
default	ae658f33fe3b890b93f448b3a5aa3c82	>8c85f626981bd04767b6b89d54aa01d5@5966666
default	1d980941061e9627c05e68829d17b65f	05cbc332552a55e972fe530c6bc72358
default	5b44349f11a8fda73823aea23b72de67	05cbc332552a55e972fe530c6bc72358
default	35945c9eeb0a024ba4d838acaaa6a666	ea860db96fdfaded82da4de87d1603af
default	c7cb2f4d22daf57fe1201e4c38de4616	5c7aee02241bbb950b1e39921f5c96d5
default	eacedac74078b237e2506204fa577cd4	fec4f0e79348d166e16eaad1324f0f75
default	8eaaa42ce53dbf8ca73086c3cadcbd20	>32c12906145d10bbbe409cde80353e10
default	8eaaa42ce53dbf8ca73086c3cadcbd20	617464416797ccf9d678df64f0675a7f
default	8eaaa42ce53dbf8ca73086c3cadcbd20	>0a7bfbf3fd09e965c3b27343af3df2c9
default	2dd46835540333b5e8102926de78d926	<32c12906145d10bbbe409cde80353e10
default	2dd46835540333b5e8102926de78d926	97a3de2a1a2745e1e9e0c5dcfafb986e
default	3f21bbf5e1116dabcc60bf07de8351f6	9e7407d694079dcd91312f420e13f9c6
default	a268aa872607679d6050914a9d33a01d	480a7905372dc9db2b52674f73c38a29@895000053
default	a268aa872607679d6050914a9d33a01d	480a7905372dc9db2b52674f73c38a29@895000054
default	a268aa872607679d6050914a9d33a01d	>627ee9bc420bf297828f6e70c893a921@5966667
default	a268aa872607679d6050914a9d33a01d	>4b74cad95c6becd44fb50c537510610b@5966667
default	7cf20724d953ee261d87cec31f7296ac	<c32c9f59ca1393e95b11edf03fcc353f@5966666
default	7cf20724d953ee261d87cec31f7296ac	<4b74cad95c6becd44fb50c537510610b@5966667
default	7cf20724d953ee261d87cec31f7296ac	>7852b03b17b30fb9695fdec6113e4a24@5966667
default	7cf20724d953ee261d87cec31f7296ac	0cddd436558470b4cea227425b9931bb@895000055
default	7cf20724d953ee261d87cec31f7296ac	>cc72713f75be98da8ece6a82dfd2f0aa@5966667
default	7cf20724d953ee261d87cec31f7296ac	<4b74cad95c6becd44fb50c537510610b@5966666
default	7cf20724d953ee261d87cec31f7296ac	<07f2a0bc1b7226b72ed63835f7f3e5ef@5966666
default	7cf20724d953ee261d87cec31f7296ac	<c32c9f59ca1393e95b11edf03fcc353f@5966667
default	7cf20724d953ee261d87cec31f7296ac	<07f2a0bc1b7226b72ed63835f7f3e5ef@5966667
default	7cf20724d953ee261d87cec31f7296ac	0cddd436558470b4cea227425b9931bb@895000054
default	15fc899e4fd58dbe7bdc968b7afb2c69	<f1dd14f139124f1d886bf63ed685944d@5966666
default	15fc899e4fd58dbe7bdc968b7afb2c69	<f1dd14f139124f1d886bf63ed685944d@5966667
default	15fc899e4fd58dbe7bdc968b7afb2c69	<cc72713f75be98da8ece6a82dfd2f0aa@5966666
default	15fc899e4fd58dbe7bdc968b7afb2c69	<cc72713f75be98da8ece6a82dfd2f0aa@5966667
default	15fc899e4fd58dbe7bdc968b7afb2c69	5aea87475622fa846aa2e02eb3b3e189@895000056
default	15fc899e4fd58dbe7bdc968b7afb2c69	5aea87475622fa846aa2e02eb3b3e189@895000055
default	15fc899e4fd58dbe7bdc968b7afb2c69	<fdca9dd276a56ae8628c7398549b88ca@5966666
default	15fc899e4fd58dbe7bdc968b7afb2c69	<fdca9dd276a56ae8628c7398549b88ca@5966667
default	29540a6eb12aa1f6d42fddbb7a86f7a3	92f9f3d6caeb44d1bf0610a890517731
default	fa7f0eab4c4f9b0687322e25c215a82b	022de4937229d81939af33b2a6c6e973@895000059
default	fa7f0eab4c4f9b0687322e25c215a82b	<a01ac79173341368652ed5f8b662c57f@5966666
default	fa7f0eab4c4f9b0687322e25c215a82b	<ba48d8afa5f28557bba480234404267d@5966666
default	fa7f0eab4c4f9b0687322e25c215a82b	<ba48d8afa5f28557bba480234404267d@5966667
default	fa7f0eab4c4f9b0687322e25c215a82b	022de4937229d81939af33b2a6c6e973@895000060
default	fa7f0eab4c4f9b0687322e25c215a82b	<f86f830bd48a4600714ad50e82c5c1d2@5966666
default	fa7f0eab4c4f9b0687322e25c215a82b	<f86f830bd48a4600714ad50e82c5c1d2@5966667
default	fa7f0eab4c4f9b0687322e25c215a82b	92f9f3d6caeb44d1bf0610a890517731
default	fa7f0eab4c4f9b0687322e25c215a82b	<a01ac79173341368652ed5f8b662c57f@5966667
default	84b5a81842d87208d86f40f6b239f3c8	92f9f3d6caeb44d1bf0610a890517731
default	5f1663d3aeffca61b7679fbf32d97e82	1769fa0aeadda4346f987fd74af44d1e
default	9dc4bc786a05aa25c6fbcff18bc47323	1769fa0aeadda4346f987fd74af44d1e
default	344209d5313fe818364958e2f16cc34b	03d5b0d5c949fa6b55b241eb8d59e758
default	ae2b7944a8afdc6e15ce23a46a5c4e4b	76408f35bea315e62f24297d2864133d
default	70ff3e152db70a4945e818e7fbccc503	c2b8eb96f58fd50d6fdaa1def3f05f03
\.


--
-- Data for Name: judge_calls; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.judge_calls (ticket, tokens, started, expires_at) FROM stdin;
\.


--
-- Data for Name: judge_queue; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.judge_queue (trajectory_key, revision, due_at, attempts, holder) FROM stdin;
26	1	2026-12-31 08:58:42.495535+00	1	\N
\.


--
-- Data for Name: judge_usage; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.judge_usage (day, tokens) FROM stdin;
2026-12-31	450
\.


--
-- Data for Name: ledger; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.ledger (organization_id, id, run_id, successor_id, frozen, deleted, listed_at, reward, reward_time_ns) FROM stdin;
acme	trajectory-5ac9aaea-a97e-537a-9a05-b39517ef7424	128b2f330c5c7fd0a6a3a4506513270f-0ed904759531985e	\N	f	f	\N	0.19	1790000004000000000
default	trajectory-5ac9aaea-a97e-537a-9a05-b39517ef7424	128b2f330c5c7fd0a6a3a4506513270f-0ed904759531985e	\N	f	f	\N	0.19	1790000004000000000
default	trajectory-3dcc8d62-7d38-97c0-0174-56303ed93bf9	run-6b4cb2424a23d596	\N	f	f	\N	0.68	1790000030000000000
default	trajectory-daefcfd6-dccd-55e0-4218-50379de4a629	6b0d549b6f03675a1600a35a099950d9-8d116ece1738f7da	\N	f	f	\N	0.25	1798707518970186009
default	trajectory-cdb9f7f5-3030-a95f-e4eb-5f8edfdb037f	cb5c74273f98e2774cbd87ad5c90a959-867347214cdd2056	\N	f	f	\N	\N	\N
default	trajectory-9799598d-6c42-64c2-137d-d2e1b2c8d719	12bd4acefaecbd389be4bcfc49b64a09-eeeacbe226e87556	\N	t	t	2026-09-21 14:14:00+00	\N	\N
default	trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9	98289fcd59a54a7bb1fee08f57124243-9474031b7f26144c	\N	f	f	\N	\N	\N
default	trajectory-5660a721-64da-9843-2b32-e1245cc72286	ab2cd31ee315128862c33a4fb774eb53-05c6af0758d5563e	trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9	f	f	2026-09-21 14:14:13+00	\N	\N
default	trajectory-e9e76c6d-f77a-8a23-a276-2f39bf97dd8e	1df9fd789c6539382b0537e65affb22a-c4aaeac137dc76fc	\N	f	f	\N	\N	\N
default	trajectory-255bc458-6f9e-9fab-7a1d-b09a01c1690b	26a2c0bd3b1287fff52ddf5d616499ca-254b0c4e010c475a	\N	f	f	\N	\N	\N
default	trajectory-5dfa7970-5a57-e1e6-a64c-0e86ddb404db	26a2c0bd3b1287fff52ddf5d616499ca-96d0cc5fd4c28c2f	\N	f	f	\N	0.29	1790000079000000000
default	trajectory-1d5b1848-ee30-4086-f140-db5ebacf5d96	3aaf5eb250bda901e38f948fe7062a63-f23334b03673eca3	\N	f	f	\N	\N	\N
default	trajectory-54026260-74e3-d23d-ae0f-6b6c14bbc6f2	bb6b0c476c567e81b3ca945acca790a4-b5f2e9a59c242224	\N	f	f	\N	\N	\N
default	trajectory-8b50d06e-11a2-7c36-198c-3389994934fa	292f52cf9f9af6cf84a38664fe4f87ca-7ee93608fa2004f5	\N	f	f	\N	\N	\N
default	trajectory-5c7aee02-241b-bb95-0b1e-39921f5c96d5	6e2f99a8fb6be16ad34fbe7ef3fdd600	\N	f	f	\N	\N	\N
default	trajectory-ea860db9-6fdf-aded-82da-4de87d1603af	778ce496d84796d8d1e882fa4fa2a530	\N	f	f	\N	\N	\N
default	trajectory-05cbc332-552a-55e9-72fe-530c6bc72358	fdb3288a4832ba6dcab046bbca9529dc	\N	f	f	\N	0.3333333333333333	1798707519623678173
default	trajectory-8eaaa42c-e53d-bf8c-a730-86c3cadcbd20	run-0d2a425d-7682-4927-bfec-7780565e339d	\N	f	f	\N	\N	\N
default	trajectory-eacedac7-4078-b237-e250-6204fa577cd4	run-6a755c0d-bc0c-4fcf-a5bb-6bacaf895e01	\N	f	f	\N	\N	\N
default	trajectory-2dd46835-5403-33b5-e810-2926de78d926	run-26460cb3-f18c-46ee-ae45-e2a2b784cdb6	trajectory-8eaaa42c-e53d-bf8c-a730-86c3cadcbd20	f	f	\N	\N	\N
default	trajectory-9e7407d6-9407-9dcd-9131-2f420e13f9c6	letta-code-3f21bbf5e1116dabcc60bf07de8351f6	\N	f	f	\N	\N	\N
default	trajectory-b8260cf7-25d5-deb6-f832-dd098154d7f7	log-1	\N	t	f	\N	0.30000000000000004	1798707520116476160
default	trajectory-d9936db6-b4f3-4a4c-0361-631b1eedcd6e	import-b8fb7c93cd47dfa8014bc8f2fae6acdb	\N	t	f	\N	\N	\N
default	trajectory-9706203c-af6b-4277-94b0-927313a38dc4	\N	\N	t	f	\N	\N	\N
default	trajectory-ac2d7f0c-7da4-ec66-9792-b15d57a9fb5e	8888a361f822208c671051ef67530944-56fccf0e38e27c8e	\N	f	f	\N	\N	\N
default	trajectory-1edb1bb7-598e-5959-1c9d-49617f2c7e1d	import-53e3522d1df5095ef3ba4295325f44f0	\N	t	t	2026-12-31 08:58:40.117167+00	\N	\N
default	trajectory-6bb7c3eb-999d-449b-869d-28e7e699fe0b	\N	\N	t	f	\N	\N	\N
default	trajectory-6fff81da-bf61-4f1f-a06f-1fe3a51b3080	\N	\N	t	f	\N	\N	\N
\.


--
-- Data for Name: migrations; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.migrations (version, name, applied_at) FROM stdin;
1	0001_trajectories.sql	2026-12-31 08:58:38.021882+00
2	0002_staging.sql	2026-12-31 08:58:38.021882+00
3	0003_search.sql	2026-12-31 08:58:38.021882+00
4	0004_judge.sql	2026-12-31 08:58:38.021882+00
5	0005_reembedding.sql	2026-12-31 08:58:38.021882+00
6	0006_stats.sql	2026-12-31 08:58:38.021882+00
7	0007_imports.sql	2026-12-31 08:58:38.021882+00
8	0008_keys.sql	2026-12-31 08:58:38.021882+00
9	0009_erasure.sql	2026-12-31 08:58:38.021882+00
10	0010_limits.sql	2026-12-31 08:58:38.021882+00
11	0011_packed_data.sql	2026-12-31 08:58:38.021882+00
12	0012_search_speed.sql	2026-12-31 08:58:38.021882+00
\.


--
-- Data for Name: processing_queue; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.processing_queue (trajectory_key, revision, due_at, attempts) FROM stdin;
27	1	2026-12-31 08:58:40.526307+00	0
\.


--
-- Data for Name: reembedding_queue; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.reembedding_queue (model, trajectory_key, due_at) FROM stdin;
small	1	2026-12-31 08:58:40.53193+00
small	2	2026-12-31 08:58:40.53193+00
small	3	2026-12-31 08:58:40.53193+00
small	4	2026-12-31 08:58:40.53193+00
small	5	2026-12-31 08:58:40.53193+00
small	8	2026-12-31 08:58:40.53193+00
small	10	2026-12-31 08:58:40.53193+00
small	11	2026-12-31 08:58:40.53193+00
small	12	2026-12-31 08:58:40.53193+00
small	13	2026-12-31 08:58:40.53193+00
small	14	2026-12-31 08:58:40.53193+00
small	15	2026-12-31 08:58:40.53193+00
small	16	2026-12-31 08:58:40.53193+00
small	17	2026-12-31 08:58:40.53193+00
small	18	2026-12-31 08:58:40.53193+00
small	19	2026-12-31 08:58:40.53193+00
small	20	2026-12-31 08:58:40.53193+00
small	22	2026-12-31 08:58:40.53193+00
small	23	2026-12-31 08:58:40.53193+00
small	24	2026-12-31 08:58:40.53193+00
small	25	2026-12-31 08:58:40.53193+00
small	26	2026-12-31 08:58:40.534802+00
\.


--
-- Data for Name: search_words; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.search_words (trajectory_key, words) FROM stdin;
1	'1' '48' 'agent' 'answer' 'come' 'first' 'hour' 'order' 'packag' 'parcel' 'photograph' 'refund' 'request' '雨伞'
2	'1' '48' 'agent' 'answer' 'come' 'first' 'hour' 'order' 'packag' 'parcel' 'photograph' 'refund' 'request' '雨伞'
3	'2' '30' '52' '645' 'agent' 'answer' 'ask' 'come' 'depot' 'find' 'first' 'found' 'hour' 'lookup' 'order' 'packag' 'parcel' 'photograph' 'refund' 'request' 'violin' 'warehous'
4	'10' '3' '584' 'agent' 'answer' 'come' 'depot' 'first' 'hour' 'lookup' 'order' 'packag' 'parcel' 'photograph' 'refund' 'request' 'tent'
5	'4' '83' 'agent' 'cabl' 'depot' 'fail' 'first' 'lookup' 'model' 'order' 'overload' 'packag' 'parcel' 'photograph' 'reel' 'refund' 'request'
8	'2' '38' '6' '70' '718' '896' 'agent' 'answer' 'come' 'depot' 'first' 'hour' 'lamp' 'like' 'lookup' 'order' 'packag' 'parcel' 'photograph' 'refund' 'request'
11	'1' '15' '467' '53' '707' '9' 'agent' 'answer' 'ask' 'come' 'depot' 'find' 'first' 'found' 'hour' 'like' 'lookup' 'order' 'packag' 'parcel' 'photograph' 'refund' 'request' 'tent' 'warehous'
14	'3' 'agent' 'ai' 'apicallerror' 'c' 'citi' 'coat' 'fail' 'fake' 'fell' 'first' 'get' 'light' 'model' 'need' 'oslo' 'packag' 'parcel' 'photograph' 'refund' 'request' 'snow' 'today' 'weather'
13	'14' '2' 'agent' 'answer' 'bern' 'c' 'citi' 'das' 'error' 'es' 'first' 'ist' 'like' 'moment' 'nirgendwo' 'ort' 'packag' 'parcel' 'photograph' 'refund' 'request' 'sind' 'unbekannt' 'weather' 'wetter' 'wie' 'zürich'
10	'64' '8' 'agent' 'answer' 'come' 'first' 'hour' 'order' 'packag' 'parcel' 'photograph' 'refund' 'request' 'tent'
12	'1' '14' '22' 'agent' 'answer' 'c' 'citi' 'cloudi' 'first' 'get' 'like' 'packag' 'parcel' 'pari' 'photograph' 'refund' 'request' 'right' 'sunni' 'tokyo' 'weather'
17	'7' 'agent' 'ann' 'answer' 'cannot' 'error' 'find' 'first' 'order' 'packag' 'parcel' 'photograph' 'refund' 'request' 'track'
16	'agent' 'ann' 'answer' 'first' 'packag' 'parcel' 'photograph' 'refund' 'request' 'way'
15	'500' '7' 'agent' 'ann' 'fail' 'first' 'follow' 'last' 'order' 'packag' 'parcel' 'photograph' 'refund' 'repli' 'request'
19	'18' 'agent' 'answer' 'c' 'check' 'citi' 'clear' 'first' 'get' 'let' 'packag' 'parcel' 'pari' 'photograph' 'refund' 'request' 'tool' 'weather'
18	'agent' 'answer' 'approv' 'delet' 'file' 'finish' 'first' 'name' 'old' 'packag' 'parcel' 'photograph' 'refund' 'request' 'txt'
25	'7' '9' 'answer' 'confus' 'judg' 'lookup' 'order' 'request' 'ship'
23	'0' '25' 'agent' 'answer' 'first' 'open' 'packag' 'parcel' 'perhap' 'photograph' 'refund' 'request' 'shop' 'worth'
22	'0' '75' 'agent' 'answer' 'first' 'open' 'packag' 'parcel' 'photograph' 'refund' 'request' 'shop' 'six' 'worth'
24	'1' '2' '5' 'agent' 'first' 'note' 'packag' 'parcel' 'photograph' 'post' 'refund' 'z'
20	'agent' 'answer' 'bash' 'check' 'command' 'descript' 'echo' 'first' 'hello' 'let' 'packag' 'parcel' 'photograph' 'print' 'refund' 'request'
26	'judg' 'keep' 'request' 'wait'
\.


--
-- Data for Name: staged; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.staged (organization_id, trace_id, arrival, format, body) FROM stdin;
acme	128b2f330c5c7fd0a6a3a4506513270f	1	1	\\x28b52ffd600103bd0d00561b542e70276d0e6e555572955cf00355b07fc4fc5b6475f7fea8da23136b971976057f479a6c7bb4b64e146691a8aaa7044a0049004400509414be6098d54ccd74004dd185a8549154071228406060815a442b96d4d2450ca0cb754dcdf48368257a501be06ebd0b6cdf7de7427fc1b877dc8ef2f97a629b17f8ee0b25fd8261024ed3d7fcf5c450587418d0c1604b642c4ac7a56f7e7d13656947b22406842dd0b2f8267f3d6206e36809024b90773c84c7a0c8f0240f3b8ec8382846bb3b2439fb3cda5f87f03d770f12a114444549f126e4a35a40c7d72c313ff7aeb3ab6c06cb514e5efa75e7346f25b0f4eb70219950fd10cfdd37f12237cb87bf3e25e2911474f980e27e31832d86e6ce314dd34058e39a9676c0dcb7c2a740a4d4afc2a758086b5c53733ee3ce098fca392b77dc8487b458e96a9ab618b326c65641b6d37546e9eb91d6768f92df5267cae633ad012620400262189aea01518a0f7f3adae3732b9b619828b223d40c9b91c13c00e0e408dfbe9301080807e196874d8917634d23271465478bd0832604b81358b6984da20d63c6c3719261749ea96885f802921a3c1c2a5e82c648e10eb120842044af6a9865
default	128b2f330c5c7fd0a6a3a4506513270f	2	1	\\x28b52ffd600103bd0d00561b542e70276d0e6e555572955cf00355b07fc4fc5b6475f7fea8da23136b971976057f479a6c7bb4b64e146691a8aaa7044a0049004400509414be6098d54ccd74004dd185a8549154071228406060815a442b96d4d2450ca0cb754dcdf48368257a501be06ebd0b6cdf7de7427fc1b877dc8ef2f97a629b17f8ee0b25fd8261024ed3d7fcf5c450587418d0c1604b642c4ac7a56f7e7d13656947b22406842dd0b2f8267f3d6206e36809024b90773c84c7a0c8f0240f3b8ec8382846bb3b2439fb3cda5f87f03d770f12a114444549f126e4a35a40c7d72c313ff7aeb3ab6c06cb514e5efa75e7346f25b0f4eb70219950fd10cfdd37f12237cb87bf3e25e2911474f980e27e31832d86e6ce314dd34058e39a9676c0dcb7c2a740a4d4afc2a758086b5c53733ee3ce098fca392b77dc8487b458e96a9ab618b326c65641b6d37546e9eb91d6768f92df5267cae633ad012620400262189aea01518a0f7f3adae3732b9b619828b223d40c9b91c13c00e0e408dfbe9301080807e196874d8917634d23271465478bd0832604b81358b6984da20d63c6c3719261749ea96885f802921a3c1c2a5e82c648e10eb120842044af6a9865
default	6b0d549b6f03675a1600a35a099950d9	3	1	\\x28b52ffd60be0d05190066ea7821504bf4e3b2289365f722e4437fb8d8d2001017af35ff45ffdb3da707c799990933700071006b0073c66db6194eee43a3564ee99fac915aa8f07a08162dac210031bab7cd42c96374ef8973fe2ae7a57b97dc5d00945281003b68433a8f681e528a535a385af1874b47d3561cd0f6aa1a4e6303a296287434c1366abfa17f9bedc9e1f721d1eccb7e39dfaa65f4bb836fb31d27dd8744221079d9d44dabd641264220ccead7cb5a1021dde4abb641565a6bec14c4312fcb29cc8270b4402d5120434b3f477fd54a69b10f898472a0acb3a0bd4e4553c7f02cdc318085bbf6e8a266e9a4b41f979ec60628c972fc9c1a1e3f10e7fcc636d8d12cc2223c6cb3feb2193581ba553bd545c85abca0a43d87c0e8b1b61e3707193616ad88910546ac1c67294ea806732fe63f5f2729ad92d35dd3679aefdbecd7e9eb5c00ed724ede74d536cf7b5785a6ab36369c8ce39de2f9fb7cbe6aa7a978d2026d67a0ec55bc706356b32e9fa7ee7dd5728398f55a0963d66b018ee3c458a56aecd3394dd59929bc28452dc58c286d2d8881af216e84690bd18885785e76825b1a33cc25d0bd6581205c2c625969a210c524adff40d94eeb541c4c39a4747833e63bde205112d8582fe8f17b0e42dda2e85e8c55aa5811c6306108214d891c2fad3496500da630441277a881a533864466241009c3a0206da0021111a9b20e124881502ca2200a83180a2148608811108192868811444802b3d206b551048057b13f87d4ad575d3447e840808d94561ca5eb8dc10d5a14cc1eec898004a05132e148981bf1395056b8fcc6fd4f4e66712bc4b1c690b63716f0ec724442203e8b8a4abb3ab144f1596010891c81d61583737d3c6a34bd3d10b7c61d434a0a86e2bb2e628dcc74dacec299af9ea6a3e2300d01555c63e1d8141257c4e27745902565a0ed1a73c8a4340dbababe83f19265a9dbd6ee0c120937a2c5d78a9e6646deab964e20f7b1995b4e5b3a86e560c5e06c879c4c251c9074c4c2033541231df27e4cab3f5a76633f30548fae01ed4743b1bc417194a884e97bfd76ee7942c9cd9c45146f745a17617edb26086bfa56e620c7f8d458007fd882d2c2621bb100ad6ea60a
default	922766581e27a1c08a6a63ec24ede6a5	4	1	\\x28b52ffd60190445100046a2622340699d037163b6b29ba78d03a85e7e13df00ecaaada0995eff7f9f06fc89e1328c310158005b0054000ed33487b510678f2688dbc6bedeb96d678fde74f04622a14ff5540f508ec8518487048f7edc072ffa90d3c191170491e5d4eaa90e20f11415070f9ce95b81fbec4c2df41b09f67edc0fb6eb19dc72419e9d1d8c6f2412014ca4ac5dd6b2146d51348637e38cd75370d1a684c852891e5f110441d6421004411087845d3ea8e3b6bc1ea1ec3a122f0ec320512339fd382e75fd82ac03c348cc8a1825919ce42d25af67b6e18897d55869b6590769c91e162701fd98310de25e4fcd0308dd1b4cffe0d4ed4d49bf581125cd260a2f088373dba473db2007615f9f7edb729272d97b523de1f58d2131b07c90921caf67504b9e081caf771c41c6d1bb686767c63ed91236797d8308cff338379f56ef08296a4aa81f1b6c93bc199d9b4fab032c0e7334a4383a5ae0eceda673db986597427294e6acb5705b1a0584adcf932892d06a211c860f60433da9375dd91f94cb11a260cb6bf554d52be5602f7841e3ec322f2060224234a5073b67954b17c3fdeeb1a05a1a56816707ad0d1246ac29e81346654120494786914f10a46322bbd13b4ca7a1c82b89000f00a4e12a38e760cf425e38116b42d727f61cbf5f9e2d070106b813586a315ba2096306c3f14c8664cb6371c6283688580092e78a78091ae3843bc4821082905ed5a0ca
default	34b9b5df9e7769b10f4205b4907a70c4	5	1	\\x28b52ffd608b02950e00069f5922404b9d03f96e25a2d597cb52a75a36733fee8308916a7e3cf7eda8deae5c966100204d0050005400158cfe2e515c55307aaadd7e733ac2668a190a204caa24974dcb3a6a334d34638aa9d48481549eed72ae034c4a498829c15f7b3368ff5dad86fea279efa81d377abb429b1bf8ef5aadfca2690250f6db2395f045d334e752aee0f42e574a7d987aae0324010aebb554623d50edf6f50b61ef075225b93f58fc9d3baa622248f8766b26ec567f57058c5fbcf6b85447714eed874292818006a20973a8020846919003264772405102210e71ca29df6e6d22a216a4728014f5cd39e796c339e71cb318ef1c9f96b0f9edcaa138c598964431203d144668f1db93c82d70714c0229ee482667400c62599499240562a004d1288ee338483b9ad15cd32ee73461fbe96945eaed51ce7e8fcb50e5636df359ce4d3067b0483156c546ac0bde7b5a3df7edcbc13828c7b558e5dbdfd3ac5341e5db2b9556c11a26226ede88df1e272020428414cb1ea70108120ed45b5eda947fc138b9357089025ea53c3307e1037c09ec5bcc2cd18af1d9604533e8940ca9280f761983a406110b10792e8b77e87846078f428c9b8bc013572dd7cbe291bff153dcee0ca751f5f5b71e278bb22b8c1084f4aa065706
default	7731af10506bf2efc6f877186d76b07f	6	1	\\x28b52ffd60a600dd0500b24c271e7025d601840ec23791620025b2bd05f9ff7f8b9008f05b52cd26d4ff21044aa918a7d4c3c1019bee665c86eb1292009b35e3323855314ea98733623402ad0215486185c200722e73b9be4010609eee18342c8e59a24977dddd45bbbb8bf44967a4a05956c35c8fdae17606d2472f66e6e42a30d7bf5e85bbf171ba8fc7ec39f4145e63cf5b87e87e7a8302c7d6d25c3f90303ebd4938f84092a84a92090047238250e2c6da44496dbb6cc801180da823ad320802071505
default	cb5c74273f98e2774cbd87ad5c90a959	7	1	\\x28b52ffd605b06b51200e6646922404bac037bb91211cb08b30a82419efa407a485798946f640bf8c5ac5833aba2e86e5e0061005d00ec2d7b0d3e6d1180181fbcfb13718c0f3671cebe625abee688f90d2406dd874e039a46dca56bad5511363a0f1aab68832363e92a0ee8725513333d00da883ac616dca977c3f6dd5772e83f24dc5b6ecb09afbed86607befbc649ff9048044d00219fc4575f94e5ad052acf6b88c781496b6c110b84349634a8380b1fedabcb48e10f898462a6e5f820773a29dd86a3667a0082307a4afb184d10e7ece95362b8231ce1e1eedc72173581beab4b5561ce78f75d3cf907a72e67d45056487d0593dfd2469acd77ef2a759d5747001c00cb724abcf4eaae69debab0f4ea719fb930fa2920374fc85797a602460c741979e45eadb51643d65a6b2ded7067d9347dcd5777960351d6b26481c90131a7e5d2275d5d4059ec796072b09620010cc3c458a59ade744a52e5a6e5263cc4212b451453d3039e7dde8c7419a6c191b10a83bb6fc263dec5558c55368185cada6dca62cf42e739f1c118ab54b12a495b0c829c6d0db2b5acb58a610eb5126a6287a2b4c49de52acc6eba4a32ba9201432060a23133363da4262bc8548298638631228f4d94d218d4a13f0ca03197eb571da18810ab4159c41c19463e4140723471ef31de1bb4a6fb306a2680330d179681998361f413fa58a95d60d1d0311d4c21fc8d0cc0cc92a1450ae0eaf21145132e3826b0df620e89a6189f188cd80c38c9e8721e356955f10526cfa5e2256c0c431bc4a01ca327b0cd45d801a738ae816507d9785c17b8cfdb08e734d6f2fa661f0761cba5d024235aaf6a9865
default	12bd4acefaecbd389be4bcfc49b64a09	9	1	\\x28b52ffd60b902ed08005652361d7025d60184ae81276c8e34aaa6ac2c2382ff3f5f7eb18bd08d075015862d002d002e00dd7297f9f3a6ab966b8a213bd5aeb1f41cf7c2e655cf11e8c71f61d0bc4cf3f318977ffc4942e1030872120409024ccf1f849eec1fa5aaaacd40c7a71c34cc36f3e70841d652237686b626d6c86676f9f92a0a83f5228876bc1d4b41b714a539498c06790e572498525966333f9fcdece6c77b5178fe247f3d97e923c7e7b2003f5f9480f9e3cd844992c46890e7a0aba582244454a802a25e6a417d282972cb9aa155b7362d21887139c6654d4462709978465b1c1a00600a782f60103af104008940720326061841702ef75702df9656da0c04d201820146103857408e87b5338680febe0c806040c9cf8975ca7d09350602071505
default	ab2cd31ee315128862c33a4fb774eb53	10	1	\\x28b52ffd6091048d0f00765f5b2240699d037123fb229ba7c511542fdff3fdd4eceebcd2a7ffafff250d7fd2710cc3804f005400520086aa7af0ee12c555f5205449d9d7a7e36ba6981fc0c2e64a53b249326bf12ab68a664cb19dab2098cb97369ec60fd35233622b70a76f85edbbafb5d06738ee1db7a384d72fb67981efbe959c67384ead694d33350989a2c648123c8e0661022298e5ea4dee53ceb9105350e38725d1b096d64aac032a29bbf1c6c2dc0b5ec0b83b77dcc56530dff5d675206575f75dbc7886d34749358cd7a447a6443a222481b40703dc2c215f6f4905a412e632428a7b6dadb54469adb596600e778e50cfd77cfd268ba2488dc2b4e92d5069f1597c7da2448b60986842bc2481c8d234c8a11cc9ee91481089dec237fbfa481d9ce138fa344714cff33c8c2eaa28421345f4d0e668a3b53d900df56545eafa38af768f92df4ec892cd3ff0bca48235098b14e35d48c87ac0bd2fab2f79bd72180ec3729416efbcde41cd7b21ecbcbe5a492e583f050c30204042844c6575970188111e825b20a2a9aa88c0c759034bdb342068ea058f04d62d664934c6f864f0e166d02f1951641e2fd2eae20b2ecfc5e21d7ebc313b7814122702377440c26c9c0095290a367420c26c8c00954b2002fa46bdb1083c70d562bd2c1d79e3715df43eb711c36954fdfa9b8e9325d9154408427a55c32c03
default	98289fcd59a54a7bb1fee08f57124243	11	1	\\x28b52ffd60a4013d0c00f6da4e2240699d03b81b6b229ba78d82d7b8fc9aff1276d518f25e5ffada4b03fec47019c6984600470041004f8c18a718469baaa91e8038e63e531e903ca48683c72efae0e8d8b98b81b93c69d5540780369a8a6305def48db0fdf69512fa14d3de713bca777d639b13f8ed0be53cc530018927ee75adb59464adb5d6a220ed1c9d9eaef9fa97240882418a0231ac4449a293f87a43c21286280728b1762144a1505c7270cbe179d0926089e5ed4fe4ec73b3af87d0bdb707ee152074ef14d3ce10bae74029fbda7474cd11b36bef49ea495ecf900252588e52e29dd737a77927839dd7c37d64e368b7786fdf868bdc2c1f5f2fc9c58b0ee6724dd334882e462b862c8660ed1c9721dbe9498ad1b53d4a763b1d49365faba6aa5e218e768213506fe78edb980aa6bb5e9a1852c2534d1f65d42f4e909e41860751b085ad1b003805983ec144180f84b761ab71ce057bf77dc1138235dc2307aea23104cd77c16702ab5acc53a2158c9919ae47324a288f0c6d05e20b943c56117f42cd4c21484604bdaaa19401
default	b2715945795e8229451abd81f1d69ed7	12	1	\\x28b52ffd60b602c50d00b6dc532340699d037123fb229ba7c511545fb6e7fba959b657b935e95ffa1706fc89e1328c310149004a004b0092e49e2349d9d7a6a36b8e985d8072cc85531e903c2686938e5df4c1d1b17317047399d2aaa90e006d349f6307def4adb0fdf69d16fa0da6bde37694ef7ac6362ff0db5792f30d8609da54cb9283daa79c731d8e9cea00caa2385a4e0b8f1690a4ecea9572b417bca0f176eeb80cca60baeb27ea404ae9edcb70f18da68f32ea1729488f4007c81e6441967b064972efed30e2d74f72f1a284b9bc1218f7bad65a88b5d65a4b82b573747abae6eb1fc63659ce218f020f6eb1e826be3e017751208398023e8e25880541149b2c8904b1242c813cfbdceceb6374f006c3044dd334074594e962b44298c214ed1cf740b6d3d414a36b94ec763a936c3e848fb1f5def21089f6a6a6a6e4f507666086e52827de797d739a9742d879bdb450328e768bc7cdf271262030428490e90eb780529110d66c8750961c34efa108404ad198a0c90b3e09ac5bcc92688cf189c16acea01f1934c813645bb918039f6379bc438c67d0e0518971bb083ce7aae57a593af286e3baf03eb311c36854e1fadb8e93a5ec0a2104417a55432903
default	ae658f33fe3b890b93f448b3a5aa3c82	13	1	\\x28b52ffd60c9038d0e00d61d572240699d037123fb229ba7c511542fdff3fdd42cdbabdcecfaeb7f69c09f741cc330204b004f004f00eed1c414f5e04349d957a7e36b9e985f80c2e646533249b24af128b689663cb19d9b2098cb965ece750069a709b11db8d3b7c2f6ddb75ae82f1af78edb51c2eb15dbbcc0775f4ace2f9a2688288286d12064e001b14c3dc97dca39f7e1e9b90ea0300b6b596dc45a8092b2af5f0a732f78c1e2eedc711596c17cd757d68194d4dd57f1e2174e1fe5d4305a92fe9090c8800ee6680f1a28eac10790afaf64024e0973f988e25e5b6bcd485a6bad3108c39de3d3f3355faf3ce631ca113504b224c68188afe2eb8f0522ef250f8196c3414218a8310b84ac8420d29228fb16bed9d7c7e9e08ba651a7058ee338891e14d1430d6d8d5e87a12cc9e1ce710f643f6d5571ba46c96fe753c9e6436d69cb22b5e88020f7b6aab6e4f507c3601896a3ac78e7f5ee695e0b61e7f5d44652c1fa252037cb2b204042848c611d5801a61386be0ca2364b7e34018f480d103477c13581758b59128d313e0dc6a30cfa9121943c4fb715c417589e6bc43bfc7854195cc8880301db3b10011b234ee5128e80be516f2c024f5cb5bc5e968fbcf9b82ebccfdc88e134aabefed6e3645176851182905ed530cb
default	1df9fd789c6539382b0537e65affb22a	14	1	\\x28b52ffd607711a51b00f66e8421306bf4415dc6ba4437ea416cd9264fb46a58e44e4acc90e2dd639c41f13222a2c07d007b00770008d559b13429288d98e15ff86406a37852e8c23949c5707948b210873cfe872872c80c47c846914327a2f4b26aeef46b216b1d204e8820e01df563a587a447f45fbbbba7838f1e87c727ee61a1e3eb270ceadb49359a0603c887ea73fc00338a2fc35f66f8a586cb0c04c377fe9d14b2e2c55fdb6099e18f6865060211eeccfdeb6efe96ec3bbfbac48aa1740fc6d716f47747e074c9b26267ec91d213f7af25fd30a52d2d7170515e948b8ceba1d7cb8a27a4600602a19a38274af076a289afbee028acbf83c23ad2cb5aca521c2acd1ef23672c970a5b5be6321a7c1006c518e4ba58fc7158828bd0d6ebc83e1033e6030c3f6ce5f4c018c45e7184235d85b0b79cbb57bbf5cd2f1698af4e664537e91edc8f2f548b738534db3542354a3fb15f43a779226c46a52eb5f1d895ecb0cdf49ba1365c56e1dd6e1eda492fdca8a19e7da9f12beb2e2e8235d1cd713d05e4ba165c5124d4048a1be7d713eabee6e977477f7f216c3763ab7fab5acf8e94dd3348a7a6aa9469a35f612d6d2c1f7a4ddf384fd7a8a73e72378bf25f1a5b164591009fbc1b5d89caa53894254536cd6e93a71bead134d1caf1d133aec2f283c6ec1b2284f73e722f24444c64efc396fb79ec528936e4f840aa29a5a6f2d25413cb2043e2bf6e3eeda470ea3689a2a9a1a6bcd6494ecb9a704808aa8c121333412084910690c85e1b02211919ab2031228815094a2200a83300841200245800484282a20c290214a30e84a3c8bdaf5d46e801a12e60b1c44d6dcf60c059b193dcfe409135d364a61dd345b39c39eab05712943af9de42c6609a68e3e89f2c41e2ce7064472a12876ac7116aa09fd73226076dd6b9279c6a2f1a948827097f0198bcbc9f6e1c82f6da50c5bf5d18a7e0142ba92eb86589771f90c68ed2a8b6baa52e8e0320064fe1d4637741d77e1c2bbb5346ee8ad4f6185d216aa9c86968532dfcdd6deabf1b95da086a9b70dec75750d66335a06cab48825d811c78712967f0003cf82b3d4ed685451daccdffb8ca540e4fe3173cca91bace49c506fd2315101142f09a89897013541e33f24aa4082c5451a37ce077ae9210a2118e610edd3c089feb87506ee06f1074b5449f42d713ba93ce9edd5930576dc204b5d20506d151151faf1f8936244d11bebe458b8481516cd883553e53355
default	9dc4bc786a05aa25c6fbcff18bc47323	41	1	\\x28b52ffd60de0095060072ce2b1d6025d601c3e882f88b8c9fad993781972048c91d315cb735050800e0b8c771cc59e9169400b9cb3afbf92a4ed7d98fdc63ce4ab7706e50369556b7b41e5a6a584f35632241cc0352af32dfd30180234070080d18d085d6bb4ba83c8c6cbe046315a9fcb6c4505aa9319408465c341edc1b8a384c3bcdf71c5fc2ed15b165e4c6036d42f3bd4a8a177cc59024f0250c12a99b40cd0a866fc1d8ee1e1544c2669cef17aaccbb47aa2c1f308c3d0c230b007897a70602b890350c82dd126042f0c06d173f644acd0c17507423105351
default	26a2c0bd3b1287fff52ddf5d616499ca	15	1	\\x28b52ffd60d416952000a6749320304df3432d1e2d8f78dda73644a4c8381d8ea0d1dd185a4533e3b00c581818808e0089008b00d9323f8f3cb0589b1bdd8807d2088d10d148e35c7fa149b8dea79946c1daa591fe05af1d819cae56c9b236f43492713d5d1429a40096c565233d15bc2c2e178bb5b98f2257cf58c1d803e2ac4a411480c7fd79ed41ed91ebe7e319f9c0caf1f71907f771731a8a4607d0576e723c4123a7f3c3e746fa1988dc1109a473fd5cadecd30b9f31046ea47fb1b72312893fedc2919d2171c656e23ecd5886541aee6338ebf74108a1f7104208c59790c67591af6728218bd0fde32749b272fdeb4c9fa64a4225d9a44d4a345daccee03eed3246e6929b8dcea91aa5f4419592351324953bf5d26feed35551e88844e228666d6cc1e3c632febac342017b0450c0ee5882102a371335e7e3c529d2d7defb0bac2c1a1df0d03b02d0d347a5144cd049d9165b4c26324a0599b7c7244ae89944096b2aaa0084f4378b37c4e8cde20dbf2c4d3d0d45e304d238c1af659806e7fa091e5da2e4fbd512a21e659aaa36f72814e9a0c46920f40a362f72c354a54fd7db64a4abc5fe77c1d88c1bdfc6320ee68eaa1cf817ac3cb201d2b9617263fb74520009e071b50cfedba79145c6df30fcedd34b0a8562599a7a1aed2954658908c6038f3a6835075f8c2a3efa14cd176522d17271b5c820a22b2196b88418f509e13beeb4c3ce6aa9b1156763a9b1e425684ae4943ba6628a0df95bcab9e912b567ae1d76d2720cc5c83c51f5985b8afdfbe69606be25d327fe3c99ea2569fa4a9c86524fb1e5dabf730f7e7bd45d261993873eb14519fd80b5a88125242322422281889814d201a022111122ab071208713892a2288ca2280661300442888010080a08112c451411bb930e9896c7f0ac246f018da717dae20bcc0ba4653186ca581d915aedba8197140df8c062107ad8a8b567382e0af2f2be7830bd63db1cb0c02ca44e3fe700e1976b91ebaa39b7a1e569810c05cc1525a9c0bab891196b55bdae38e57f1b76f312088f39fc4a83cc3bc95320c70559cc04cbbba9205cb5041aa13f081ca803acade2b6cc6f1aeaf2774d2f735d57cb255b1bf707502389b2042933d2f2b89c229a8e2a724783c48af4d9b30e53f72c4af2cb079f2534a03c0c65ebe786acac86f0954ed01738f9bed575bebfe11b9ade14093bedcb869ccf641bae20f36faa33f14681765821d2bf020458d79b7cccd98fe7154ba580ceb13547dadc6c872d09ae303402e157421cb667266279439c4f88cb0829c014580b43d1b1c3aee6026e20b6cf9a8d616f85472cb0dec01112e1601e77fa2e2c4187b29ef9bf333ed1833a6c517d24080b8add897c4cc481feeb804ba0612873019809e2b5ed7c48888880d64b1c7ce824e54d98e65df81c3c069ad4454cd51f882c470ae8d2c457cf0099150c97ce2d5a7f810644503aabe2ab02
default	3f21bbf5e1116dabcc60bf07de8351f6	28	1	\\x28b52ffd60510aa5190076318b21404bf5fbba8a1c3c09b12edac22dc5edc798e91ef35b166db74bbb62725114352e800082008000ac4588c3b6cf8ba954e087446239152f6e13f063979af2f23b3b7a6cabb5fe5cc98b19a33490739db803e1c7513e73367c66ad4f15b3d6772a7616b7a17713883aa72f104fa53db07e297e7cfb79ea9797b32a0e1070a247393d31603d5229b93504f82dfe067f7eec93c3f343e2f1537f5a212f96fcafc3e5c73eabe5874422c602ad557e5feb0badc0c599a3c1c611232e4b1b3152122389b031140822885ba0311bd6693c4f1da10dcaf2628f151afdef931f3b940bd62f734da4ceeb708d5b909634cc350c7b7ce9f3b6fff262071b68614b37076b91ebf8d46d4fbc38718b6b8e598e06690d421adad3e5c54bc414c479648e083a1608a18e0b63cc950882020ac46345a42d4915b2e2811fdfa72e5108b6793dbcc5b4ca87948a2e8002f40544b884783778da7fe5bdfdf8a9e9a9cacb29fb8f67cbb73d3d573e4f4d54f2e2e448a088285147a6197392e0f7021aaed0113f9e1eabf4f8a575ba3e21f93d49151ab2a94f951f5b8f72a1da89177f2fe00390d0f69fe95ff9b14f155e5edc028ee3cc49d155354ad9c698a5fe89d401a23f9576427c01b230c535f7042acca1304873d1e211849c2f086392d9704e8aae2abab51e51c96b52d7ad5b1286b5a4b17649c2c0660d46cb71d83a12ab4a10a8e475f84bcb902cb1dd3ebe800d791ded380e57a87f69bdedf699ea5f5e9553555cb18256f993b4f07a640562b1a22ea0735fa8811962c8888850242214a6856d50022164a8663d1288733548524c21840811883821a1c454208104456238092295277b90c01d9ab869d4b2481c416a218fef5cd93011166e9b38a72916b2107807695e3358ecf6c2543c5ea0ec6d72e34b4d22c017df183a8dbcc1a8fd840f6a72151da4fdb0696fa15a2d85d1400431071db3b98461e3314651f1887514ad93fec8a27b7d4ac9a7c81f974cd4db7ee2d502f5fdba2aaf4217c8ed3d88aa4e4ae7d60d91f8297d403e7c2400297642903bc9a32e7b49f9c2c81d5cf272ab216c79948f24dc19dd4524037a01531b5c95f8f9439b5214b909cb55b7d9c08e5dde786f68a1034e8ea7e28df811c82a4ba3c53d56259d6a
default	3aaf5eb250bda901e38f948fe7062a63	16	1	\\x28b52ffd60f4093d1200b6605f204069f471aa1cf915c705518d7c137f38ce61ad48b5bb0fbceb6aea6598a3e89a550057005400357d02319f6419079620d5999adae9cea707529d894f77a6ef44c1e31752d11231c0d7fe3befedf478e2db17c9ef94d5cad4c99f4e9035e0a8f813fc39b22b18cf8d42e4affed54a568ce07f1997233bb50f370a85f3801b85825a226eb542b735664cc48c06b2542625901ea3d67e5351c4111bd890221b183f251b1a1cf97e750408f1342b66de111cd911ba72232aae76beac90a3982d2661c150da922337f352da92a1d63eab25606103b031961cec70502dcb2aa8684576e953d15467c5de824e398e642df6205360c222dfcafcd3dfd25d82b87578ceb9e6d4565c56ec906ec84adc511e7414e76cc16e0eeb68073f9c6ee7b29f67c574f67bc3919b1acbb2500a5515717da0679aea02a9b5f49dee743a138bf49dee4c8a83ad3dc610a4256e250702dff19ef21a6488832c61b029b029c7b19c25110893f6a03bc9d1500a5515557bdb1f4661ff72e487140fd9a724ee35244aa84121224a29324281c8cc32ebe0220986c6e60112609068448841340641c6088d114a2640c21133c104134c60011f8510023cc5c8e55b79a094cddf2bd693d90f29d36f9d8e6c80405e1ee66fda6c66a3e3625bc018a4f5b0017e6b232c3e7b2a8f35403e51a341857e3d0bb118deec7eefd6daca63d34023b1404dbc49965072f941fe1ce6531b350cf8df038ed009ed1a0f0b4e968ae260495ad2916d1947455eb4430f9f626387673aedd28b6a152765094787499e43ebd1bf9ec00e64ed3b5aabc8aa02
default	3aaf5eb250bda901e38f948fe7062a63	17	1	\\x28b52ffd607b03850c00865c521e6067f3a30adfafdae62764b4e5db3431455150e36958dbba4e2305002068490047004a006753527cb1ebf60e2b31a5bed39e7b56f573d5984287a5944acaf764f6ac629d186aae18cb29867246ae930322a48313946eb5c72610f1d7b4eed918fbedb1c943c41a140ac7502804b0dfa70c78096bd7f7a5a19579185040ab2f1ebdbe4fb9c7fa948fd9b3f55da00bb978b2c7fa8309eacc9ee5dc62c55ce2e47d8fc11c2383406808f1726cb8c6c7328f54da95d9b11f12a5ac7bec4ba69d2253b2235a29e25c5eed816770d150b1124a85332f27e3748f8d9ec805a98c37044ef72c6cea094c483af72c7cb8147215750a00d41e787bac2ffdc8f74c2001068321c6e6cf41630331b4982976ac186bcd398478187935e3695391e43d25e6b59c62a68ce51481b9c448418f39d7d272ae3442720c31367f0e54aa8ddcc3c811b222b5990ff72c13031900a03e80cea405090024023c0c33165f1e839979012501dd09ce65e40b45376c4642ed112151127aa1698225b45e289aaf2a99af701f218c600828b913ca6104622a0a
default	bb6b0c476c567e81b3ca945acca790a4	18	1	\\x28b52ffd600315bd200016baaa34704bd206fcabaa6bd74048bc102ed0c7128b76fb292595b66c34b49b6d49646ba5390cfc58a40f0389eca595bdd5692654555802a3009b0098001a92c70892055f8c0b38f77ed4513f5c89c63a04ae07fa2159fa21f295f6c3442f9ddf3a0482c0f3f1d3257a69874cdb134b6a7beb530b3952af86e34cda4b37353bcea40de7deefc488bac2030ec95b875c036fe7e79af3843081428724c083569c618382c4d604fbbf2748f26c92cf35f19a007b8652c4885a11711c5e31936097c856402fa9df817f2fed4fe47b62b1f45b7f7b69a786f8e748eea5ddb9b827168bd9218f8f3c8a88262b687d2e7ebc9d0ac8a597e64efddc07ad0db0e74e4ebeb796c26463bd93a234156154f129c8148b12aea5b36d3c9e9f3bf563b4b952eeb4919481f2ade3f9746ac718738c4a654a670ec5ce27776a37958493d2a9383969635674f814faa0a38a790ce374e2efd4b646f4c462911851378b7d4033021734246e59ec035a620ee15f1a5f8cbd916be3ad9d11ce58c882060c010d46a7345039e88c6160d35e541e8552396414630ee71ab6d69272c5e5988b2d3af59a7446998c83b106157dca64948341b75e5c6b36c8c898188e03d914ada5235ff17d3c343b3d743b29b51e7a6ced646f9e8e1bcffddc90e9f873272997ced623ee371c4c484f2c9d216cfdf7dca9155e003cdbfbe4c6ffa998e65edaf1e6421a9f1d62e0b853636f6a838b9f4eed3f1d5345768899030c06c371209b2216a594d2294d298a9451ba085b1d065b69ada45692292698de2245112450e89034b6e6241760523d09a153946252aee894e4524b6c91a2b5d86a8db5c79a7330beb854938c95d422458c288aa286b0157fa65e1ffbf3d4173017fb3b642e6d6ffd893fdbaa706a1dbbc356ebcf5d71c5a74416e38a4c42159b3fba9e629245b5146c18b318fa46639dc5d714269bf22054018085a841a11120628843222322246d310790229199993a0f12c8a22404520c8850144290123084881110e1218131823175341f1493aec26641ff688faeec6f09f39adf899dd89ba1a0441ba8a8993d9ff39b56cb0867c3549b6e1da7e7a7d6ef9a8e9bf0d0889430377479aa50b6b463590a6cce4fdab5c6720beddedc0b2d46d59125336e3a95aa2b6da1e0adad4d8e12725ba0c08acad574092624a3670366c3a7d3d0a087a40056b63bc20be2ed1f835aa2a7ba7c31a1bfaf9e30a6ea5caca3a622aec82c1fe1b7272686e8d2ad23e0029999f72c188f3a0ec21bfb801f59fe19bbd7fbdb12e9c9c431cb7552cc00be43afa67fadfd39a98c6a9c95327c254c54818a7dbdb41dcf02c68ab04a87fe7fbeb3f59eb27c1b94c41199123c85fe92b08e6522c7d9305bf557970bc0b1aa004eb458d5c879dc3d7ead7090b751d1679547f3b5376d0c7502a2ffbaff7d279ac6441e826079f0d300683ba30c601cb51421a0144a6815c46a
default	292f52cf9f9af6cf84a38664fe4f87ca	19	1	\\x28b52ffd6045051d180006b28e25208de801a0c8f1617db382be681fb67cb64088b10566d07c03f4d13ff1bac7542500240302820083008400dd8ec955ddb6fc1ccfe4f4e4341acf829d677a8d89a1099a5ec3981aa859b7304afd98feb69592dfba85333eece4f168d1155d3b2061e8cf5c560436237bf6c798c1eec90e9817d0ae56bba26b15945b82f9b36788046b185f43d6b2f2ae58251bc22c5f58d7f627fad76d5792dfc9c3edcffee96fdb46faaba4aedb964e77f278045f51eb5636f488f4b52d88a6b32b5fb7b4618c705a6d5b03878a9f68857ea63d9b52c4c8fe1646f50f5122a63f8fcf957684f493bfc65a79dd7684a7b46d7f36c58a471aaedb7e318276ddb6681e07d43c4d03cedeb63c0dc3682c1c88792007e3b64ee9297fddb60b373b0b0361c38018cf04fd6ccad5b6654cceb2343c3d4b6301050214758532bd3a0808b8ea1fb26e39d290570376e2b6d2fe8eb042f2f13166d427c67e36a516c1ba2ad2571b5ed175edb50c2e2bc23230b70c928f6f1926ebb6feec884551863cb784f44dedc4b59d1eff4d6b6acb2ca4677f92945ca5e42749f7df16b97dab7acbb72dd30f3c29b28abc67c8c3288e45719aa551ba4eafea8c11c51d2551144969cd76ad84cfca1e4245c91a015b28ebf6a525253f06f4300bc761388c46033f4fe334304ba3d1cb731adcbf4511d39647bba819b72d909b4a0d79fcb63916cca21ffca5b7aa19b7556e2a55fed5df62875033fe77dd165d5757c95382e4e9f12384bc2dda875bd8345ed75233d2af6e251f5fc7a75dfd6b87060710702cca4f4c6148a8e1885288286394999991a144818e013002421042553712e8135a90468d0966a209a626b33ccb6d31d0010e3dff9077a116078858b07664762d5cc5ed1ccb3d4b9009245ca98ece3bcb1d8c6db24b8c865822e8202a48b366cecb5ebb4c7b22a0ff28facfc32dab98d4c284efbd933ac8a69acaedac298ae44b4cbcddad026612f9a221923bdd48c952b990ba019de56e787711a229a38a1b9623d21b7e07d082087c70e55bea34144b63e43a3741a3ead02afae03587a304d2a7b0a376a2dcb7a4ea52fe
default	292f52cf9f9af6cf84a38664fe4f87ca	20	1	\\x28b52ffd601b05451600b66e8625208de801a0c8f1617db387be6d1fb67cb64088b1153786cc8616aaad0ebb3b46570042601074007f007e00dfd2ba6d8ae7565cdbe9f1dfb4a2b68b037af60749c96fddc258a5e40749f7dff6fce4afb1561ea030f4672eab029b913dfb63cc60f76409cc0d6857ab5dcfb50cca4dc1fcd9f344c11ac6d790b5acbc2b56c99e98e50debda7e45ffbaed8af25b99b8fdd93ffd6d5baabf52eaba6de9742b9349137aca5fb76d839b1f8d054206e2402491f3b32957db368211880336cb83d388a285e9c955ddb6fc2292e8d1d1a369240e7e48a2d744ec444ef41848c4384c3fa6bf6d678cd8ca64d29eab75951cb9a54e69433542d752f8acec27294ad60a986321ddffda6b1d5c568575606e1d281fdf3a54d66dfdd99425519e9e9b020a1b67a416fe587c25ad5be86b5b124d6757be6e69c338e1b4dab6080e195fd10cfd4c7bb6c48891fd3520d5ffb49898fe3c3e57da1310b4ed5a06ed09675276c46443a7584770c47a6258b72d71ad4d6d3b90920b121608a004829678e154c375db2f4ed0aedb22ced2401ac671e0ec6d8d06d2401ac7c359244e64715b03cff34869cd76314c647948224e635ab43d8fa3316d698d49bbae6bfd2df6499af1bfebb6e7ba16244f8f1f21e46dcf4edcc2a6f1ba569a917ea57c7c1d9f76f5af211e1c4020d2587cc4140a48d4198be9154240c055ffd3ba65aaa75703b6e2b6d2fea69841f9f81833ea11633f9b52ab60dd4e8f5f45fa6ac36d0141202002429039670f1d4015ee31ae1240a07218b8cde4054c7831fc26745f8653031263459ad8788f038b91aab7901f65b4fb3a1e2ad878c31a8962e4d9d5620a67312909231c140303089a9af245c09a2574f6ec2d945fc398b46fee14608edacdd2af2059811bf286ea563a314a2a6b3f6de6da3aa05a8f6b25a1181f3688f58844896e36bdc0d257512ea0525b8e075108f702c50d76f75b5378fcfa1d8f33a6ec7624649fd1a51a9c1e
default	1d980941061e9627c05e68829d17b65f	21	1	\\x28b52ffd601108851700c62d8222306bf4415dafa8ad5475c688ca3679a25543adb513429b00ff997c0db22e0c0c840177007b0076009095a08903da714c8338e74f3cb5c331427558272334d8b17de98caba8cd8a155e57464b6e38c5724affe44d2896b20162ecc78ea16463ec07c5399fd5f3b2df4ad6b69a9e8903a4ec83d107c12110fdd5a6c703e3b0d2e1d51707ec14bf833f3b76faf0dc40387ee92fe763c5d5ed65c71e67e50602111db1a451ba695812c1c4ad8b7fa00e920d532ac8273154b7ac5863186b0994ce8a2d96280c41180759da6a8dd310c756425ffb2d2b6eaf6192172d91c2ac66bdf4da941527da83cee26b591a96f0056553cb8a130b1335043aac69185fd66b8c711c6116a238ab7120e28aa5a4c00d04423d93dbd809c775d6ea012d7196b612e674d370256b210ee324b059d4f32c849a98e38797ea5cfc6d560d7185f9d05f2a255672daf60ad1f9961dffa57f272b5e0094f1be17cfad9cd47a65c7d1e164406ffd2e7865c5524ba7931d578712c3ac94154f05e0a9e2f85ebc84ae0f45ff399f65c50f3a6c71fa4511a3aca81f6402cff3c478a59a269e95b263d99172c3b1f5bf9154ff9bd5c3d0eb7dda8f118eada2bfbabddf8b37a56f5b9dc1422f5dd1ab216d31094b14c6d6ba952944c97a1f82d25f3aa09412c74f29fb1d0448d3d6c2348c290d591204614ce2dd2c3089a0e234d830b15f8c572a57b4b5ce603540afc29c058b599251a8519531c820c48c0433c14cd2021d502241666ad4031208f3488a4202e4040619413248708c78688682dcea8547ba1fb611174eaa08eacb811bf5b652082d2f8879c30cbd16e99b49c2628ca0f2f934fe1bb908d1bb1ce065be833336ad2f1a0af419d4a185655c468c27e0fce123eae0d33f020c2ea9fdbdee7771e5b3bbdb812bc81cb32768edf27aaa2c43ba59a84719df3d705c706a0f17a1cc58b1a4c8848e1c023f7fffc6abef1e4fea24d310582b99021fe200f49a40cd21ce3b2055a9d9c28eaba00ecb00a45172cc3062bf48e433592d66d47b9faf3d7beb21b4baa809c9ff
default	5b44349f11a8fda73823aea23b72de67	22	1	\\x28b52ffd60de008d0600728e2b1c70257a9a8e6cf1731c35a0c1bae7f6aa2a27495a866da4acf4ff0b01ef3d4aeb73a10583db59a937cb08e3957a33f9515a9f0b1b654344f308a14a03f4289543d42c3963a8a13caab2bc3f00600408cef880c1275fd7ed8c48a3cc65b9d761f2e7722b86966aa4da21d6b0585bc7edf206a338b32caf526845781ceb78b7a4e43b6159dea5a6440b36f2e98d582f9707f3738e963a2548ac5b891833bac22c6ff2085db7f29164078a825f51040b007897a70602b890350c82dd126042f0c06d173f644acd0c17507423105351
default	35945c9eeb0a024ba4d838acaaa6a666	23	1	\\x28b52ffd60c2032512005628722340893807bbd830122e374a148b882add44abb1b94caad8b0f6edff6aea76653a8601dc69006a0066004bd43036b143b33c8b45c15ac9af3b8ea38eaa3a8516686254c1304515c56ee41a266a96b74f4f5aa7b1bf4e51eade3ef1737c0181588948227200664d1e9a0c2401d4baa855027924f2251bb751f0b6de0adb6fdf0ad25f40b4376f33745f8f2be7db9782f10b0844532997b436dcdbf7a16ca0b1256a1b4227bfae2c8d325d30ba6010b487099a9ce861a0c9899875d0f3ccf875868d86544de204c80e760f21aefc6a0ecf12b14333f17e3d0b7b16a7614e74681ee581a2e7d02e59eaa82dbfce4cd0b368a0658c354fc49ce68d5a7d7d5992d7015b52d0c717da25835ff7ca2f882624b25fc230912fe98115b983e0a1608ac5d9ca8c27bf0e20c0e0c750eac6666df9a4d4f69e554ff875669518f2b192612537be9dda093ea4963b0f367eddbd0ac646b3be3deef41060acbede1818432f3394869d02894482a226af48e430566f67a5aaeda978b15be3ca69686d38f85a655c04d9bc0c8520871d20e7610ef42c3ce34a2414c48ab07648bf081b3df58b61f0fb5ab65f4c50d8a41ba56d38755f91b2f4acf87d9de3ec76a9822dbf223b63b73f7463cb2fa5690f2d203042e2d4d43c02465ce1026983430ce300c8206f0e8df3cc350e1ef0b0d992d00e68511b7641000bc981a177c32823758cb56805c1b2f2b612da21b877a5f65e2c97067af25a5b56d15b9117ca37c4ed70501d1758d1fc65233f7c78d3e3bd273d44413ac8b4223708b6abc0114c7c8c14be11a7c19501
default	c7cb2f4d22daf57fe1201e4c38de4616	24	1	\\x28b52ffd605c0555130066e97522306bdd01b9f565725bc9ae97be6cabd536d3a20d86471a8ec7bbe7a48a090303a5046d006c0068000eafd2401023451895b6f45a539936a5351c1f0636ac248bc29373a68dcb129b6991a0a32286ebaf4cab6aa13e8d4d29a8e370600887384737600fc44303ba17592c528008540c7d2da4b1402685b0b302411fd36fe0d7a76c355e1d87a7dffc2da132759e973ee54aba3a0e876e295307e0ad04f2ab80fa9417db09eb1f55fc52c2a94c93a4c53831133b96a68689db14969a343d0b41d3c2ed7265da52f10deb45cd205ba121c5709eca94c459a0d662b3b267694de31ae68114c725ee819cf27476f4be3f95a912a727424972312ace6ef2cdbe96327d02107294d6400c81480eecb13c6d3ce552f1d72a6b124d294b96b8ec112be0426550c23c9dcd0af2a3bfaca69469fbf54f5bce658f2cf953059ca34b4401a9effd49cdb94fffb2fe92cab47b236bb2f36c694d767d5a71948be8275f0becca94da664bea53e74831640804a2aaae668f874ab7f4696f65a9e3e9e4bf24caffd7795e00bf0a28a9dfe9cc98df9c580400491207791c2544089c19ce07d5b6f37741631ad49c6b1ee71ca438ad2f57a279498ac16e3d34a019e4803ee5c4cec90be7a94b77665ab3b8c5358d4996a639cdd39681766102362050227188c66e850ba40647308c03e083c4ffa12951e6db3438b61cb686109a843f5f1202760c04b6054a64e9135142ff2e173888e43a04581de40101492b4e42226895ac5dddd08c3e1c1f57cecac08444a27692234bcbdb94d0971aac9e1a418bd2f03bb9b9c2f465f996e3eb07bd7ec781215ec739956938695b0b6cee44636cf8906b0e076a37b5607cd3c0cb
default	eacedac74078b237e2506204fa577cd4	25	1	\\x28b52ffd608f0855180016f59421304df4432da2edce1a351003a969fec7c5e244c783cc2b40df9d01d45c0703c330890089008e004863af2de6160697c722dbc9dcdad7b262f8fd9ca578270e449cfe3bbf76c48a95e7dc9bc5914a4b5e3a64766459b193fe5ed28e5b4d5949fb87b406bee59eb77cefe7c8f261debb5e560c41ed1c59ce4781231209a59814132b204a6fb40923c03eb50b8cf918f517b7df80a3e2fbf097237f0471392211f9cebf933a2bae6f258efc10ad1c914804fcf4fc8872e4faf269a03562c5d04bba70bc423bc6ed8573e45fe80990d0f532d05f4addb29ab83957da6a2464501e8d7478c0a6b9c3511e1e2f7190e6383ba2bf367ab63e59a0d3de8d72344dd287e38e3b7c7973c8e549f25a39a654a5ca8a212abdf65970e4f72a51cb1191e55f4b17acb8ef7d8823bf3f0df52dab852ce8e06b50ce67b5d64a56ca62ecadd75a537a9542b1126a7208f361b5fe3ed5c129b2bf32bff07656abadb55e815ee64ad17c58459ed4f65726a2d7b29a14d3c4131ff08111f900e23ece07111cd9def90b12426d56ecc0dc47e088a878d2e7fa941cc58d634e3bf7c5358581a0768e4844b610d4ce40945e568a890114fc176efc82719fe0cebef6b1b6235f29ba12e5c85cfb12c35756010a850282a4a9a689eff3c439ff97f48207740d3c964b7748d7cbb11e7b9e38cb513f827ec1dcf908ed58f2985ba654d9acd265e47c0690b30d010332c33ec61d906c2d0943dc6a971c6b71e0b19a7407c25a1f89d29c4ba5e1620faea4b1853d04499097aca55d3bc95633974afb45812069aa89fb21379480011947be9064bfb2724b6bac216d2dee3812422060a23134347a1d2e205291c1133a082d66b8fc432c9d792d484801ef06108633bd74648503b3d41aac1d14600ea4a16307a0a75b071ebfe3040ba14e1165ea4552f40451e7129d9540b4b9094f1be7c801362d88f1820dfe40260a99d0ef31309f6ac8a17136c728c3dd31b6a28f608a45110b2890c685bf528adcb874737f86f518f2f01b5d5314d2f722394ce4856991feb43a3dfbe27795843a2cfe42fcc110e52d9c52b60bbcef440f6c421b711a5419
default	8eaaa42ce53dbf8ca73086c3cadcbd20	26	1	\\x28b52ffd601104751300962b7a22404955077a1b590849ec8e64a1f14242468b2dc3c26e3c9e37c1f51192340c03b8016f0072006e000862444c4ba63b7d5d5923828d3583210d360a2477aa5f3718841edc87bca53110665f13411051f8b16477b9b93b941e7e4bfbeb31eebb3b9452c11387c3722aa7bac308934ed3ba7a30b44203c0380ddc1c39e06ebd15b8efced3423f71706fc92de7fb3ae54add9de3a44f1c0e0105d34449b1ccd114cc1c111435483171d7896143105616c56818a6781c4105c35a52b066610aa8b06419340a49518a7e7d81ceae12e2eefc2835eb13ee90bb4ec4d7b79be3ddf9490894eb17b21cac318a612450f297611848c2b4a3214c49dad134e670aff269ba5dbfce8e034ae036c692020289bbd7966c400dd0fd3a47297ae0136e5d4ea99fa4a2f50731a4350691a62c4f8cfb6a8cfb9e38677f392db7ab54ebba37353535ef9eae4c1d30fdbab492a77977ca50429874fa7a64380d0a2ed8c8d08b787767839500044bfb89dc73befa553d5a8cc61cbb6f970be5681b8ee3c448c9553dee53994ad401d38a29daee902b0525dfbda18491c6d1c29861c1244c2b785f52b0d69042d96659366905e52932e269c903db8e636998a4e8721ce3b0aa64404a5f06b7441392052ed387116fdf97c1b860f6d3d424a52f7739eb327da6d9f5ab72aaead5052e60700f30202042831832f201bd349c0bc8e0571f0f0983f39c67e9c037f02002de0710f130fd5ecd0a07f5da0a6ba200f594c35e6c8e2dc3a531b6140d82e914c50a841d08a007e66f534bbcd57116c7d65510b7e779f88d1611c5f5b358d07e0e9c738182531c5c47032fbda17442b0c80b718321ca2d9d42b60b287702189b50479c065706
default	2dd46835540333b5e8102926de78d926	27	1	\\x28b52ffd601805d5130036ab781f6049f300dd44477aa64266180e47da1421012041e4f21c97da77e1c02509ae6d006e006f007cb8ff7d32648f0b82f5cbc73894a4cec7300c8528a6d84a6cbdc33de4807c29e26dffe5c34674a92da5c856c9ebf49eba6d860fbb4e984c5a2932aa961e429bb97cb8a5271de2b2a5978cc3394b9452c6624cb9b6a44c0c592e088f6d9f0fcf5a9f214bba14b0c26038078321aff001725600f9b3b96ef9704c927a2f49f5589bb3231ff6b928087f9f2e19b21b34e5b360a5190f39ba63b72376bc468853166ae470c891434914a710e37f196f898ccb2149eae4882d6fe4de168aee50904aa2d1564b8836b6b17c78c1d6bf4b82217bb44dbdac802cfd6f4d040a03e4a7feb4463efcb4ff2ef73643f6592d2b207fc37c531922fe7a73b03475a63264eb7241a896e1c3d36535405ed00ac077220610b47dc4f4af0cd9991aafc198934d2924ca85ba6582a4822ca4286aa183add652b1b7de42946b4a730af2a27b2cb9d2ea981dcf61ce869e050787c361ce869ec5591c0c90af1b7cb25c3d575a72970859c843de71a1f49e42ac5d6bbd1eb2ce4c4f3cf58156cc68add1c61e0c67b106e8c2c7f05f6cc26ab2dd223c113bf23192611c5e501ff10d43173e4c6df39069bded16c1d4bf7c16870507247e4900909eb80b5d04181e7e05ff85e73720500231a66aca0e3d50c3740b5802b2c800de86c1210708915119240334c7c563ccb37b6035980f01ef06103e64fa6e12ba75c508a0009d2e0d4fc135a20c36c758147d04532c8a5880c23406cd2d30db980cf8aa14e1286f35f569c70317bc4bc7a751730b94f403bb92883490ece20e2b38572007d4ed105b5d7597f16c44fc8321ba5b2675f286842bd0b3131d1881438f02
default	8888a361f822208c671051ef67530944	29	1	\\x28b52ffd604005051000e6de5922404b9d03795b758b56bfd5a41f6db17b8f67cf97c054045a43377a805f8e398aae094e0050005000eeecd1c4ef3507bd18fbfa346ccd13736b0cb9918c46cf9868c61e4413c158451bcb538291402e4fad9eea01d24e3261ecc099be1db6cfbed4437fe1b037dc86d15dafb0cd0f7cf67d517ee13801c7a238662108c248879234866198754df6f5ef3538257ce138fa54cbaf49ec324ab9104f50f568296a52f08bb1ab578bc16e7083c5d9b9e12acc03d9aea766428cefecabd0e0174c0fe3d40e4e497f04cd3b17565eff368a0a463785e3e6e8f87a2a2adcc420979308ee7521ab590e768650cbd67c7d93286b899aa351128b923452c3958dba7e19b720cb24bb24e72405011bc5d70b08342b412c8ab4076205cff3bc37a15697db936c68b8074d39e09489220ae56c28826b7053185d80200414b730eb685a42925c8288127d9e4397a3d55a9b101bea49c1e90a23b79510159bcfde93ea190f806518295e793d83023920600219a239ba01c921940c9391d8ff00dcaf34bef5206ec3e46edd43930698becc98b78640c738c56204f15cc6a1e80e110cfff05644b622831eceb2df208146a6ec6e113f68ba0077024b2d669368c1f87c309d32e04c860ce7f9412b8e2f98d4e0e130e22536c6610f7237b3d28b456fe204dc855083430fc2f8b8107c9fdbe8061d2dbfbe97c739cbce15921044ea550daa0c
default	570dc1951c2442f9298cb3a570ccec32	30	1	\\x28b52ffd600003550d00061c5222306bab0383ebb7e4da2cfe0faf7ab3ffbf384408f713052b5ebf791f88090303a50448004a0045006f6fa283f0064549cbb33c1f500bd16da8440b8966c341b48c46eca0a5cb30a0cb353dcbf380c53a548196e02dbd17b6dfbe93a1dfa0b477dc8ef23dbdb1cd0cfcf68592be415102e7c83475cd4f77ea80b0c75883483044d2a88e4bdd7c7ab2148ac45a6c913c8429040e87896ef2d38fc3dbf754827007c54bb0832d0e0439de42b0f51a9520dede38cc3e47fbe910ba17d141bc0df950177474cd0eb36bef3abbcaa72707c002588e72f2d2a737a6796bc2d2a7c36d6403b563bcb76fc3456e968f9f3e25e3390a74f9d0c47d52875a4a29c592d502cbb24058637a048e00d5be153a05443aed2a740a0b618de959ce57daf9c0513967e58e7be090152b4dcbb29252d2a3d422c866bacee83c3dd2daed51b25bca4cd97ca65532d0810224205002310c8df529c5873b1dedf1c195cd2c4c14d9125a86c1c8601e0070e408efbecb8043848378cbc34d851f0b4d2772e8b4c6099a5f704c606d31a3441bc68cc37124a3e83c526f75f105426ac0af248458052b16801044ea550db30c
default	a268aa872607679d6050914a9d33a01d	31	1	\\x28b52ffd60a501250c0096da4d2240699d03b81b6b229ba78d03a8bed6e6f328eb080c79ffbf4affc2803f315c863126450045004100d1c12986d1a66aaa073066cc7d531a9034a48583c62adae0c8d8b98a81b93c69d5540780369a05c60abce95b61fbed2b2df429a6bde37694cff58b6d5ee0b72f94f314c3047b5d89c5d65a6b49583b47a7a76bbe1e7a08745816e2499eb22c082872a293f8fac7963b1cdee2106c598985bc254192851c89e29c821ceeed2f72f671b3af87d03d6f7f31d03da7987686d03d0e94b2af4d47d71c31bbf69ea49ee4f5ca616086e52825de797d739a7742d8793ddc2717463bc5f3f65db8c8cdf2e1eb25a978a284b98cbc184dd3344c17a3d57148ec816ca7272946d7f628d9ed7424d97cad9aaa7ac598d14e7002eaeddc711793c174d74bd38194f054d34719f5132748bfdcb18fbd255110030c1c00381b4c9fe0b51dd208e381f0365c35ceb960e7be2f7842b0877b64c1553486a0f92ef84c60558b794ab4823133c3f5488609e599a1ad407c81921ab82f2aacb1108420825ed550ca
default	7cf20724d953ee261d87cec31f7296ac	32	1	\\x28b52ffd60b702bd0d00965c532330895807c3b4ff22a42d378cf090673f01234604754a6a8a69816d9815671d18180803480049004c00d0bd064ad957a6a36b86989dc05a6aae33a57aa48a1c0eaa65b46248ed5c46c15c967462a6033c0bcd855a82377d2b6cbf7da385fe43d1de713bca77bd639b17f8ed0be5fc43a108ca4ccbd03ded53ceb90d43cd7400a6a896d13aaa07a0943d7d5a4bb51bdce0f176eeb80ee960baeb23a921257cfb3a5cfca3e9a384fa45e9d1238eadb39c4549200c10baf776076218f2f1f591643c28612e279cb8574441168220c8a2ac768e4d4fd77cfdc271cf22d927718b851ddc135dc4d73f875898f2ace4ed5312ce42b0dde4b038014c41d8f3947d6ef6f5116afca150040cc33089325d8a2874622b205992768edb90ddb41445e81a25bb9d4d249bbf944362377158e696f696a296e4f50b332cc3729411efbcbe35cd2b21ecbc1eae231daa1de37173262020028210b2dc015801a8130e56064296a5e7119aef70041eb16848d0e4059f04d62d664934c6f8c4e03464d04bc68cf200d9ad105ff0a406f7caa198143d625302db0685dd71ea420d2c1c64c31d5de23eb7d1e1d4acbe3ed7e3785176851182905ed5e0ca
default	15fc899e4fd58dbe7bdc968b7afb2c69	33	1	\\x28b52ffd607f03c50e00e6dd5622306b9d0341db37d1eacbd477f9eb76ffebd308224e3f8b8d56fce7f35812181858404b004e004f009728aeaa173dd56e3f9d86af99627e02adb1a8525c362db316af62aa68c614d3a80a83a87c65c3693c60522a424c09eef2cda07d77b51afa8cc6bda136dce8f9853637f0ddb5da7846d30487a6248bea9228f218e5ea4dee7163d487a9a7f1004461bd964aac07aadd6ebcd11a733ff801e3eedc501717427ccf5b57c26e75775d3c7886cbc3a53a82d7943f1ea252931865490054d58bee028a889b37e2e7ad5544d442543e9a04f579b4e3380e4669ee0c9f8eaff979284114a108e40029d3823cf82c7e9e494408343d055a124c24418a42d292481342196689a6a469f4623f0fa984339a269d8ee3384922f29048b63c9a6c1c87266c3f7d59907a1ec6abdde1f2d3f858db7c8ed72a584b304831d6c546ac0bdcfbb2fadae78f03400350866bb1c6e7ddd3ac9782c6e72b9576c1fa052d2020028290a9bc03970108090fc92d1068cafb608c2b35e0234d6382265cf04860df621e89568c8f06e74906fdc8189a3c50532b1063f04ebb0b55b577b87b55c77c28e2264600e70e24626e22e2540ed108e01bd53628ece6d4a51a5838c8863bbac07d6ea3c3a959e9fa9c8fe365d9154c08c27a55832b03
default	29540a6eb12aa1f6d42fddbb7a86f7a3	34	1	\\x28b52ffd601f04d51000c6e2672e70276d0e6e555572955cf00355b03f846a12dab0bdff2bfbc8c436b16be7000e2ad264cddeccec5618cbdcff0f2f5d005c005600866589d21c778fa687dfcefe3a84fbee1ec529f1c5e1b09ccaa90ee068c6e4684a43924682050c1420686030a20d3a193c19316032adab72aa1f483c4dc8600177eb6d80fbee4c1de82f0eee1db9a37c5f5770d303f4ee0ce5fce270088f7e5d3130bb3011b40dd49687248558679d5fa724e24d052653248afcc58ed61863ac599a3b8d4fcfed272d7c240c22354dc30aebc873a9af3f03430ba31c0a2709b30c9a9eb814fd3ab28b64607681a028928e2432486df768100777a71d595113e67e9daa0929e1176e3dcaa95facd23aa2ec4316445a20442a40b88f42b8ef8152f697d3719b4e94ae7b57aaabfc7a430aeed1d40a4ca3a428cfafbba72957023cbf0e39920aa317f1eece8a8db4a90c8ee34058e3aade535254a54f474e58438b754258e3aa7ec012c5684971647480bb37ac10ee5312d628118318245116852d4bd9cb71da6287551d0d690c71a79113b29fae549cbedca3a4cbf3a164d3afcaa9aa574733dc118eb0082e20600299a2a93b3c67954b17c303efb1a8421a5a89c747ad119e095950f0078ccc8c40928e0c3b9f3548e7447b1065a19ab827cc18016dd8cace39d8c390174fc4bad0f5917f8e6114152fe44f60d9624689268c990fc7830ccf9ec7c219a9d020620196d498c77c899ad860168258004210a95735a832
default	fa7f0eab4c4f9b0687322e25c215a82b	35	1	\\x28b52ffd608f022d0f00161f5e2e80274d079c215320e11cc1304f3318216e291b9b5cfbbe0db5a4bd5bd091295e6175db6c5b326a7b5a459323b297510051005500f0ee90c4d3f4a033edf659d3f1354bcc0f00722ca990dc15ed5ad0c00103050f962e7ab1b454ea8280549eac6aaa1b2295e4b354c01d7b23d0bebb5209fa0dc6bda3765c7876863627e0bbebb4f20d860991c227fbec514a7883615853294f2f72972ba53a2c39d50deda0ac5e4aa1d501a6ddae5e21c772473842e3eedc5119b3807c67a766c2ee747765bcf886638f2b358c33624f94079325899627890ad3f402bc90cfae20126f4940cf533cc7029343214e39e5d9a95d40e980544e4051cfda721cadb5a6580e778e4ecbd77cf6e4211284e2f01085424883a0f8283efb83249e722050411441922581688f223ac0c3f3b445cb0b4dd3340943d8c11ac3aad63461dbe94945e9ec51ce768fcb4fa5436df30d2ce72e96b2a2b458190b570f70ef49f5dcb32349c11d928e82725c8a559edd39cd3a0da83cfba4d03256bf05e40e272020028210b2ec01970187110e845b5eda94561158b93578890268a5a898429e04f62de69168c5f868f06219744086589407bb8c45528388057852837be5504c8c1e312a81712f42ef5cc550af0b47e6704798b8cf6d84711a5b5fdfeb7190517e851182905ed5e0ca
default	84b5a81842d87208d86f40f6b239f3c8	36	1	\\x28b52ffd60a600dd0500224c261e7025d601840ec2369162002570ad1c4455c5231403f689a49a4da8ff43088c310867d4c33901bbee266cc3755124bca6276c835306e18c7a7861701fdc9256c939142201c429a7bcbe401060beee9467908e59d4a2bb9eb3bbab8eb3ce444123bb516ad7b522b5d304b38b5d60ae67855814811263d9b418dc78d1c10d253edc4592f8ebed099cd2b2b97e101ffc7a8b6ff00104518620010b0047238250e2c6da44496dbb6cc801180da8fbdc592a2d044a54040e2a0a
default	f33e86947524f918c3d9d9f7a79cea43	37	1	\\x28b52ffd608116052400967caa21206df3419187694348e0947f04fba705c20482caa08f56d151bc6b25922080102ea6009f00a000f9156d95c721f0d50812405882c1783ffe78026674812720892738b6a59ef0f0c4f5bedf7014f25cd8f32194fd0a9ef837e6f54782fc62bbe97516e44b6198493df16a35c34caa30186f478b7de7d656eb1980195d80688b540653040213e4df7ad2cf78417e61239fe7c5f8e6dfcb441c0de44ec620bf76d0b3781c4037366fe44ea6411c8ce009f21df1db13ffc6b1fda1487cdfdf175347def8ad1dda137f06677f281401c89e0bd4ce04b5fbceea6830d58e5c251e2ea6d8eea9f33f28cabeaf3017b6a349940b816fc3753cf1a7f621bf7614d9626c4956ef3b722d41b6d69231b69556945025aeafb2f3dcda913f63a9afced8e092687bb8efe7d938f24f0cb76652f4abfbdada9d8d76e4accda7124eb8c82a2ba351c9a52d079b7cf1195b9ecebc1df9b50dfe5028d0e251009b7e133170b1ddfa1d07a5414f855e3373493ce31c6a2915954c49c116194beeb9541d8b5232a0fcd5e6b2e2b345ca05dd73acb5e5d162a15052a027a56fc05bd94e73ad233d3f2b0ddedad1022d367d0606460b45e2f5b37d1e57b8366f9df8a3d16f77fe066703665e6cb7ad75fa23719d7f7f630220fb7ece8e80277eb1fdea4825be9d663bd891a704d334e89e0bf5776333d5af2f6ef4674f9cf98a1bcae7fb0df6c4f357fb8073e3c8edb58d046e89dd28048bc582619c8b9ef51a4b712de7526c4a46892252082ad0c358c6b85e8b38e63e60e941e9d25b49cac89463302529e3736acd6579f29d6435f104a55a7a6f49092593ecc106175c1046e9d48369b91757ab9429c68871a6e4ae931f7288a1a640cf5a373b5ba9f7977a0db2f8a47beeadc8626acf4daa944a8c95e863cca40ce35cc438afadc7a4640f32b71c5c2a29baa855db9296878fa1a5408f0a80b5a8d19d2144444c4644249024490760229111a33a0f124000519443198aa2308e410a11830c2102228c08095164a48a2a1c8b6b77a9ba19c3c472d8cd823a2def1c856b8af451f49a34135c5ae22a244f274246de22397952f7936e211c28e7d195b21ba46665c350a6799aab88d12e45269a3f6568b258285c0b141f18d2b88fbe8fc34506d3c8c3dad7fe79da457a8cb63bd83c5debe70cc803cf0044672fe744194da4603078e0885be1426d4a71d1aab3cd62f28b5119362dc656ad86e3d8f83db0ab7c0f83e618d0ddcfb28f13bc260e5024b834afc1581832da0985dc9d8e1d2788e15ac47a63c10a4f2fbc30e15a162f9fafd2ebd5f5dcb6e2571c7e0b8f719f48228d523f7f8416773980761c26149c76d1d9f84610fa33056e8782626c7436557e22f933dd32de4ea9394a4c0c1d2a0d6fb78dcb5fda04621254c45d6d97c23ac3cde187362018b1b2089cd7403f98d9b281961e06b7def94958d12d6ef0554202318043341a998894825481f02a11961e06df1860d0fef7ca7083649705ebde9f0e972b457b76610cdde5a6f6f67730c436aac6687b81bed069e2680225c74a83d2d7e2b9a5eefffb3521cf2831df48116e54739033fd49e5608d282fe98c2562e1e5ada4c8b39bf2daaf52530d
default	c640c58e764ab3635fe40363e6ae8d6e	38	1	\\x28b52ffd601e12751c0096b19d3b404fda0693dc923b8a40c0206b9b3f232b6646bb8ee17acaee3e3389ad96e4ffde6d290991acb15609210524a85f623791c8f62ec69fe9c630cc9992008d008600996b0177e47584dd9ab259296c4d0a3e72c1038816dc81e303c5088e8f0a1c1f213656b0006ba2d52383c1d6349f2b1906fbb5d6d49179ae4ef1ad5647a6e2ffe9a0bacd1a4682e900d644afca44c662bf158370ff8203bcdf6acdaa926170f5c8545cfde765714b9d013f75be9652382bd052eb1bc16f4bed1609b72f10a9effb7d6cead61a7ead04db52fb85d5be40200196fa8580dbe324d830e582355c50c10df43001050312bc09a6efffcc70ca677c2d6512294ea4e00ab3de9a0358aa58ad062e17865d4c631e4b1db177baed08b78e501e9906dc11963af218bdf3da8e5c5a6a7bdf35b24a9dddfae9ac77423dad5a6ad798df17a9f563f44e9f55ad9b6752c9264cae6b4e2d3545ed75cd697261d8ed26b93fafa5d64e9f703b02f300bf53ec9547a65ad89a28b78c895e94f74a76c1ef4fa5be99e5669894324ae9bcd83ce71cd4241207691827b54f4e2dd47b3708e3034908824e039f7b50f43452db9fdc3aafedd654a4a6aaa23c079dc83970feb4d86eed92827c4a77a4e3a057d1910e6542f938142707a54fb3de6e7dd1799d6aa9a9a7197d81409a04d36fc307151c711289e4bab26f98fe9add09f58e21038816ac81c287050e2b2a707c94c0c08201f8cd2abc61e3b107ac91158031720d74b18911bea8692009df134547461082cff3bce679207c2209dde348271d7f5336cfdd934df5c0c9bd483a099fe8c4d8bcf74019a3089d17a3a6699ee3bc283a089d474de7d1534547c168baaeec1be6313bbd4e2cd8b52d624305ffbc2cd50a6da8c129118c3232228148905992a40dd022094668aa1b12e8606020c641158520081112c6306a88a0082302652490000deb481106ef2319545412df14458a50dc6e42d200fb917f75d493cb3228192eb7eee7eaf8c000c8b813150a983aa6cb80aadd2b68b73d11ae33acf91570e0475822d68f057f278a56e501ab0e77661f815062d306ccf8f85674ce1e03aa76afa0ddf60402b8ee4196056bae9921a00394a7b554e152df3e385c0f1cb6f51033a93c3e484e31b0cc97a1428abf68b92359eee005b6fd86f254cc1bf86a073d889ca8e4ee69b6275d2ce4f8811e3884f44b200f438f2624a6ae975a90873a0373f35b3da7bba66ae67623b527113f1aad090285d26abc1c4e146afae93c6fc1cebaaa30940a
default	c640c58e764ab3635fe40363e6ae8d6e	39	1	\\x28b52ffd6001059d0c00261c511e6067f3a30adf6ffaee8765b423dd08872008ec6b2bb269c6089443100434480048004b0095d9b30832debb3e40c41d418febfcc5297b163a7c08726856c9e0a4dc740ab3677fc1f66e7d5a89d5239e563a38b5d8377fac5634fc734bddb352bab7c7c219116b40209c0281109d3044375fa10193c6eaeafca4592a336340c1523f79f975be42f7d857e863f66c9d2fe00a9a3cdc63ffc5c4f2cc9e76e48ba576387f0f4a2ba9d59a4a48357733183a969986bab8e7c040b5a17b10ea6399f9085a0db55166dcb35c482579d50dbc860ac6856aeee2994915e6973d563ea489a132df10fcb267a35b1ec6045d943d1b674c0aaa8aaa08005437f0f6d84fdc0c854241ca669e03c6cc7bb1b3d618af66c48c32b98154b75e0a393b42ce8a57fa760bf5732f8430f5b81927c4987b6a9e9c534aacda556ae8f80d86384365bc5390b299011d00a0e640612ae5270848047818cc03e6ab0514071f4770ee03f48279c07cb580e2e03b06e7b2e285a2ddf093d0064d1d5882e085a2f9aa92e90af711d1bca680ea3ba106365443aa6be601
default	5f1663d3aeffca61b7679fbf32d97e82	40	1	\\x28b52ffd6011088d1700f6ad8221306bf401d97e59ddad561923225f7da25543adb51342530c78779c43f13222a2c079007a007700ee60c9993ac01d473598b5fed4933b60235c876e6d8446c3c64f7d911137b66a858c77116937a06a5aa5973447aa9ffa00cc1965c386243c6794ceacf55b354fe36309e3a8a666ea80a73ec7221e0487c07479a33d188b034b875f4f1c3454fd0dfe0ddb2de3bb7180fdd49f56d9aaafe3dcb07dd6db8dc321c983c4c529d1728e2de4c937f10c0b1dca50a9824a69e13a6ed55a9234f620eaad166531e694b7aca6b8e51ee3186c4c9dbff171ab5e8f411063cbb218d2daf33cf51b6dab66cf3dac296e414f819ea4d1e256dd9e3b066a48f4448c5bdcc39628a3c8230221cbc222c5555349d18dc3413593e31923d8b7de1b8f2d8b61c86298b7d652968b9239f23c2679aa69d6414d0d36e3a55b139f632bc75c51dff96ca9d48a561cfd3ab63e6ed89fede7daaa17805dc88f09e998568bfd36ece9505d388f3d2bf86dd552a46e6bc3be0e490bf5da565d1380b788e3634226c4fbcef4af55e256ed18e90cd292c8b4e45909c2024dd3cc99a99aa6aed7366c1aa7ed066cec9f1fe9fec7564d437ef3db28fb001b23e25fc7f9634256e923bebe809da78e88eb296d411ad39285694942f36d8a297af33b10f5970e884ad1f195d2280f02f69024491e639a7b0cd316f39c92f8d27c4550f25ab4cc28e7cc54392262ec8b5603362b6a2d584b50a8519531c818c58c0433c14cd2021d502241666ad6031228f350894202e4040619411320e1987828200a8eab038541da0fbf5117cea908f2e5ac8dbaf452c896779c39c2a0518b1282226c2a073e8de722d742f41207589e2fe28cb3bd8b860274067568618d9911fc04b63ffc4d1d16fad980b125157a2ffa5d1c7c7e763370119fae00631575653d11cb503d1bea91ca77391c119ca2828b50372bc254caec782cf0f7f761bcf6ee21a74e360de155bf0a8ce105900a81468748ea005725a216c2acb2715806904e9293c3c8f845b2cf646f9b5def3dbeb6edad93d0eaa1a62cff03
default	344209d5313fe818364958e2f16cc34b	42	1	\\x28b52ffd60c2033d120046e8722340699d0373b161241c7f5298ce86967c17abc2dbfde462e6f1beef52c9af182ec318136a006b006600ca684539a73c09e759d64b9e9d6a18e71e25b16ce448cdc3444ab40946619c4a4a96a661de5ebd699dc63ebb65a97b7bc58ff185c381211e88c7012848210d450690006b5dd40b713410f9908dbb2878636f85edb7efe5e82f1cda9bb719bab3c795f3ed6bc1f885c3216a39a475e1debe0d65038d3d59db103a7976a85267711a4a62aa84e2968852a4c4398d932255a28403cd7876868b765c6de204c80c760f21ae3c6b1e477a9aa8e23d7b9a45791e467a92c58112289220a55df2d4515b9ebd79120926594572cda34955356fd4ebecbb5001cb803d2968e30bed52c1af7be599431310d90f6188c887f4007b9c41d0a0d85ae26c65c59367071050f063287563b3b67c526a7bcfab273c3b05a949211b2b195e72e3dbadad60636ab9f360e3d9ddbb605c34ebdbe3560f01c6ebec8ea131f4324369d86a060804c2b226b3c7e3305e6f67b5aeed49bdd8ad71e534b42e1c7cad322e826c5e853250c230120429cfe22c3c23432092037b2ced8e7e112e7aea59a3e077c66cbf98902c956e9c76e1d49d4909d3f3e277768eb3dba70bb63c7bec8cddded08d2dcf12a75d722d203042e2d4d43c02465ce1026983430ce300c8206f0e8df3cc350e1ef0b0d992d00e68511b7641000bc981a177c32823758cb56805c1b2f2b612da21b877a5f65e2c97067af25a5b56d15b9117ca37c4ed70501d1758d1fc65233f7c78d3e3bd273d44413ac8b4223708b6b5c0e74e1ce314be11a7c19501
default	ae2b7944a8afdc6e15ce23a46a5c4e4b	43	1	\\x28b52ffd605c054d130076a97624206baa0ee7fd0a32b9118733ce989414ab7810a4218883201041026787501109000900076c006d006900cab3280d3311467229faf5a871836e99b68bc2d025ccc0a858675b7b9a48e1fd7b942086dbf5ebd3b4f0ef514a0a7f402056a2419a631bac47e2f180684648639102446062d84b210e0d844a08373310fed66b03d7bf33e550ff8078af92ab9cf0ebcdb4fa3b4fb3ff8040044d7ddd01546a81d465c0bf736365c2768526ae7342fa7507469125ade1e81cb3b82689ac716418b331695aa4a8faeb7232aa03f520c930a5828492a3997e39cae2b4278992bf1ca5519685b18629ae618df334c93b9550edad745918052ec9c228cdae5325f7525fe7e6d649028aa64166152b916088f550de1daad49351abfd6a0b297d31252e37c40cb8f0eb61cb3b95ac302b542b4a4a5f975dd57739e97243d4acf402cdb127c28052955ba944e9bed78aaad5fc7a342388a2dc4ce5a428f7df278eb30155cad502f7d7a5954ccdbf3747c931038944629a2ab91e8fcfa6fe2e77a2fef04eb95691d4b56e33ad00ea32e094ead26607ad92178b00208c39e4719c10216876341f4c2b9bab2c781ae7985b9a923c0f23ab4e205a4dc9c14d3d1e2019e6c0df79b19472e3eb8cb9f79eddccd8d318738a7b96c52dcca36851739226342050226188c6ee850b340d0e31cc064007896f435352e6db3638b60c5bc3084dc23d5f120276067cd556fd84a02cbbff3f211c449a8e037617794040928b939008da74a730fc982a4639170353d4327a481b4456dea684bed460e9d4085a9486dfc9cd15a62fcb68393e7bd0fb3b0e74f13ac8a99486d3da2ac021cd54a2dd30a031066b0db5727cd3c0cb
default	70ff3e152db70a4945e818e7fbccc503	44	1	\\x28b52ffd60a80a6d1a0046b69720404bf4fbba5a92426d8b2118d2367ec84c6626b875afa0aa2a2ed7688ea2981b8c008d008f009d94524ec5f8a05acb212b2270258deb92af67dca99d79c6297f2a32e68e3873fdeb8f42dc279c8c33876caffa833b75534f4ac934f0e38aff1ce25c4166b2b7be358d829df47496977e73a7a6d465273dab83d00f08445222256a853ea57efd4930a208b0140f14b37a819deb049da4ce0d9f3be97f1c723f2092cef573b5b253dfc75027fdd4de7e402002c992f1430a7f3bb5e3f51fdb49df9fce82bd4fa7a63f6d82f108de14d913b293fe04af00077ef3423f5b2b71a7a89bc630043607838d1b4c3c10e37d3ae321b38cf61a3599f68ce7337ebe79eea55b0c3677c397420c091b67ccd7b831fd60cc828d51a10bdd4eed706dc64ea2937e79218bfb21e9f919db44a7f69c9f76d22f9d85fbb8535b902d85b438eb077f3bc1433107dd4356538f79d79e7aeedd6c8d599b93a228448a9c41753aa9cfce6570c7f4bfcb27a4cb4e8a3d82cd4b869eea744aba5aec7f97c766dc29522cc5036b3126b6c55613638aa28ebaa0a048bac0213bb20b1e3a699ceb274006d713d99f61c96fd00f49ea6a9d2c2bd4a486f388af29f50f790ba52e31a52e176a6deea4e4ea193b187bd2197a32643b8aa2500ad514459ddda963b9c710e60c7f13315e84ce8808630c0911661dce8cfb0ffdc492eb1b381223d2226b15baab5e282fb37e0308147115896c99e2af179151f35faae6396548f618033ee20cc598335803676cc772f031b6186bebc5a5624490d5982927c3d87cd0a794efb0140f48d618634873f258ed358f52a8a6a88bea14d79fca2209147175d299423850a8410d52861883ccccc804a534691e7022199aa1ec126080918e233106c21866040c098ce018f18c6062cc11ad031d46c08554ebc976a06ddc306f61e95a7bafc9bbee8dcea45c671168c5bcb50b465af0d1d68f8e1ea22290149990146423c98dd32b01e6ec8cb76f176c049850788660e82703b01b38075b22032d62345f3a93e9aa7f6fd86baad4646a74c3321ef131e93c2646d8d3ec4060d8dd8d6473ead935048ca3c071841db3fc1b40b1e6ff19f8b3d7c24f48435abb971dd9363e127c0d0d1787f6808b0cb1993a5de7fbc56397d2018d27e1b78448cc734a8a0a7c5fb42af0250a1feae45669
\.


--
-- Data for Name: traces; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.traces (organization_id, trace_id, first_seen_at, last_seen_at, relevant, changed, due_at, expires_at, trajectory_ids, error, span_count, byte_count, is_full, attempts) FROM stdin;
acme	128b2f330c5c7fd0a6a3a4506513270f	2026-12-31 08:58:38.334739+00	2026-12-31 08:58:38.334739+00	t	f	\N	2036-12-28 08:58:38.334739+00	{trajectory-5ac9aaea-a97e-537a-9a05-b39517ef7424}	\N	3	1025	f	0
default	128b2f330c5c7fd0a6a3a4506513270f	2026-12-31 08:58:38.629593+00	2026-12-31 08:58:38.629593+00	t	f	\N	2036-12-28 08:58:38.629593+00	{trajectory-5ac9aaea-a97e-537a-9a05-b39517ef7424}	\N	3	1025	f	0
default	6b0d549b6f03675a1600a35a099950d9	2026-12-31 08:58:38.71918+00	2026-12-31 08:58:38.71918+00	t	f	\N	2036-12-28 08:58:38.71918+00	{trajectory-daefcfd6-dccd-55e0-4218-50379de4a629}	\N	8	3774	f	0
default	34b9b5df9e7769b10f4205b4907a70c4	2026-12-31 08:58:38.804064+00	2026-12-31 08:58:38.804064+00	t	f	\N	2036-12-28 08:58:38.804064+00	{trajectory-3dcc8d62-7d38-97c0-0174-56303ed93bf9}	\N	1	907	f	0
default	7731af10506bf2efc6f877186d76b07f	2026-12-31 08:58:38.804064+00	2026-12-31 08:58:38.804064+00	t	f	\N	2036-12-28 08:58:38.804064+00	{}	\N	2	422	f	0
default	922766581e27a1c08a6a63ec24ede6a5	2026-12-31 08:58:38.804064+00	2026-12-31 08:58:38.804064+00	t	f	\N	2036-12-28 08:58:38.804064+00	{trajectory-3dcc8d62-7d38-97c0-0174-56303ed93bf9}	\N	3	1305	f	0
default	ab2cd31ee315128862c33a4fb774eb53	2026-12-31 08:58:39.09595+00	2026-12-31 08:58:39.09595+00	t	f	\N	2036-12-28 08:58:39.183874+00	{trajectory-5660a721-64da-9843-2b32-e1245cc72286,trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9}	\N	1	1425	f	0
default	cb5c74273f98e2774cbd87ad5c90a959	2026-12-31 08:58:38.888919+00	2026-12-31 08:58:38.888919+00	t	f	\N	2036-12-28 08:58:38.888919+00	{trajectory-cdb9f7f5-3030-a95f-e4eb-5f8edfdb037f}	\N	4	1883	f	0
default	98289fcd59a54a7bb1fee08f57124243	2026-12-31 08:58:39.183874+00	2026-12-31 08:58:39.183874+00	t	f	\N	2036-12-28 08:58:39.183874+00	{trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9}	\N	1	676	f	0
default	12bd4acefaecbd389be4bcfc49b64a09	2026-12-31 08:58:38.996216+00	2026-12-31 08:58:38.996216+00	t	f	\N	2036-12-28 08:58:38.996216+00	{trajectory-9799598d-6c42-64c2-137d-d2e1b2c8d719}	\N	4	1952	f	0
default	ae658f33fe3b890b93f448b3a5aa3c82	2026-12-31 08:58:39.183874+00	2026-12-31 08:58:39.183874+00	t	f	\N	2036-12-28 08:58:39.183874+00	{trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9}	\N	1	1225	f	0
default	b2715945795e8229451abd81f1d69ed7	2026-12-31 08:58:39.183874+00	2026-12-31 08:58:39.183874+00	t	f	\N	2036-12-28 08:58:39.183874+00	{trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9}	\N	1	950	f	0
default	1df9fd789c6539382b0537e65affb22a	2026-12-31 08:58:39.292076+00	2026-12-31 08:58:39.292076+00	t	f	2036-12-28 08:58:39.292076+00	2036-12-28 08:58:39.292076+00	{trajectory-e9e76c6d-f77a-8a23-a276-2f39bf97dd8e}	\N	9	4727	f	0
default	26a2c0bd3b1287fff52ddf5d616499ca	2026-12-31 08:58:39.332153+00	2026-12-31 08:58:39.332153+00	t	f	\N	2036-12-28 08:58:39.332153+00	{trajectory-5dfa7970-5a57-e1e6-a64c-0e86ddb404db,trajectory-255bc458-6f9e-9fab-7a1d-b09a01c1690b}	\N	14	6100	f	0
default	3aaf5eb250bda901e38f948fe7062a63	2026-12-31 08:58:39.343521+00	2026-12-31 08:58:39.351643+00	t	f	\N	2036-12-28 08:58:39.351643+00	{trajectory-1d5b1848-ee30-4086-f140-db5ebacf5d96}	\N	12	3951	f	0
default	bb6b0c476c567e81b3ca945acca790a4	2026-12-31 08:58:39.362316+00	2026-12-31 08:58:39.362316+00	t	f	\N	2036-12-28 08:58:39.362316+00	{trajectory-54026260-74e3-d23d-ae0f-6b6c14bbc6f2}	\N	7	5635	f	0
default	292f52cf9f9af6cf84a38664fe4f87ca	2026-12-31 08:58:39.381782+00	2026-12-31 08:58:39.407282+00	t	f	\N	2036-12-28 08:58:39.407282+00	{trajectory-8b50d06e-11a2-7c36-198c-3389994934fa}	\N	4	3168	f	0
default	1d980941061e9627c05e68829d17b65f	2026-12-31 08:58:39.854333+00	2026-12-31 08:58:39.854333+00	t	f	\N	2036-12-28 08:58:39.854333+00	{trajectory-05cbc332-552a-55e9-72fe-530c6bc72358}	\N	4	2321	f	0
default	35945c9eeb0a024ba4d838acaaa6a666	2026-12-31 08:58:39.854333+00	2026-12-31 08:58:39.854333+00	t	f	\N	2036-12-28 08:58:39.854333+00	{trajectory-ea860db9-6fdf-aded-82da-4de87d1603af}	\N	2	1218	f	0
default	5b44349f11a8fda73823aea23b72de67	2026-12-31 08:58:39.854333+00	2026-12-31 08:58:39.854333+00	t	f	\N	2036-12-28 08:58:39.854333+00	{}	\N	2	478	f	0
default	c7cb2f4d22daf57fe1201e4c38de4616	2026-12-31 08:58:39.854333+00	2026-12-31 08:58:39.854333+00	t	f	\N	2036-12-28 08:58:39.854333+00	{trajectory-5c7aee02-241b-bb95-0b1e-39921f5c96d5}	\N	3	1628	f	0
default	2dd46835540333b5e8102926de78d926	2026-12-31 08:58:40.002879+00	2026-12-31 08:58:40.002879+00	t	f	\N	2036-12-28 08:58:40.002879+00	{trajectory-8eaaa42c-e53d-bf8c-a730-86c3cadcbd20,trajectory-2dd46835-5403-33b5-e810-2926de78d926}	\N	3	1560	f	0
default	8eaaa42ce53dbf8ca73086c3cadcbd20	2026-12-31 08:58:40.002879+00	2026-12-31 08:58:40.002879+00	t	f	\N	2036-12-28 08:58:40.002879+00	{trajectory-8eaaa42c-e53d-bf8c-a730-86c3cadcbd20,trajectory-2dd46835-5403-33b5-e810-2926de78d926}	\N	2	1297	f	0
default	eacedac74078b237e2506204fa577cd4	2026-12-31 08:58:40.002879+00	2026-12-31 08:58:40.002879+00	t	f	\N	2036-12-28 08:58:40.002879+00	{trajectory-eacedac7-4078-b237-e250-6204fa577cd4}	\N	4	2447	f	0
default	3f21bbf5e1116dabcc60bf07de8351f6	2026-12-31 08:58:40.125107+00	2026-12-31 08:58:40.125107+00	t	f	\N	2036-12-28 08:58:40.125107+00	{trajectory-9e7407d6-9407-9dcd-9131-2f420e13f9c6}	\N	4	2897	f	0
default	8888a361f822208c671051ef67530944	2026-12-31 08:58:40.215622+00	2026-12-31 08:58:40.215622+00	t	f	\N	2027-01-01 08:58:40.215622+00	{trajectory-ac2d7f0c-7da4-ec66-9792-b15d57a9fb5e}	\N	3	1600	f	0
default	15fc899e4fd58dbe7bdc968b7afb2c69	2026-12-31 08:58:40.554864+00	2026-12-31 08:58:40.554864+00	t	t	2026-12-31 08:58:40.554864+00	2036-12-28 08:58:40.554864+00	{}	\N	1	1151	f	0
default	29540a6eb12aa1f6d42fddbb7a86f7a3	2026-12-31 08:58:40.554864+00	2026-12-31 08:58:40.554864+00	t	t	2026-12-31 08:58:40.554864+00	2036-12-28 08:58:40.554864+00	{}	\N	3	1311	f	0
default	570dc1951c2442f9298cb3a570ccec32	2026-12-31 08:58:40.554864+00	2026-12-31 08:58:40.554864+00	t	t	2026-12-31 08:58:40.554864+00	2036-12-28 08:58:40.554864+00	{}	\N	3	1024	f	0
default	7cf20724d953ee261d87cec31f7296ac	2026-12-31 08:58:40.554864+00	2026-12-31 08:58:40.554864+00	t	t	2026-12-31 08:58:40.554864+00	2036-12-28 08:58:40.554864+00	{}	\N	1	951	f	0
default	84b5a81842d87208d86f40f6b239f3c8	2026-12-31 08:58:40.554864+00	2026-12-31 08:58:40.554864+00	t	t	2026-12-31 08:58:40.554864+00	2036-12-28 08:58:40.554864+00	{}	\N	2	422	f	0
default	a268aa872607679d6050914a9d33a01d	2026-12-31 08:58:40.554864+00	2026-12-31 08:58:40.554864+00	t	t	2026-12-31 08:58:40.554864+00	2036-12-28 08:58:40.554864+00	{}	\N	1	677	f	0
default	fa7f0eab4c4f9b0687322e25c215a82b	2026-12-31 08:58:40.554864+00	2026-12-31 08:58:40.554864+00	t	t	2026-12-31 08:58:40.554864+00	2036-12-28 08:58:40.554864+00	{}	\N	1	911	f	0
default	f33e86947524f918c3d9d9f7a79cea43	2026-12-31 08:58:40.564933+00	2026-12-31 08:58:40.564933+00	t	t	2026-12-31 08:58:40.564933+00	2036-12-28 08:58:40.564933+00	{}	\N	8	6017	f	0
default	c640c58e764ab3635fe40363e6ae8d6e	2026-12-31 08:58:40.573058+00	2026-12-31 08:58:40.579771+00	t	t	2026-12-31 08:58:40.573058+00	2036-12-28 08:58:40.579771+00	{}	\N	19	6431	f	0
default	344209d5313fe818364958e2f16cc34b	2026-12-31 08:58:40.711209+00	2026-12-31 08:58:40.711209+00	t	t	2026-12-31 08:58:40.711209+00	2036-12-28 08:58:40.711209+00	{}	\N	2	1218	f	0
default	5f1663d3aeffca61b7679fbf32d97e82	2026-12-31 08:58:40.711209+00	2026-12-31 08:58:40.711209+00	t	t	2026-12-31 08:58:40.711209+00	2036-12-28 08:58:40.711209+00	{}	\N	4	2321	f	0
default	9dc4bc786a05aa25c6fbcff18bc47323	2026-12-31 08:58:40.711209+00	2026-12-31 08:58:40.711209+00	t	t	2026-12-31 08:58:40.711209+00	2036-12-28 08:58:40.711209+00	{}	\N	2	478	f	0
default	ae2b7944a8afdc6e15ce23a46a5c4e4b	2026-12-31 08:58:40.711209+00	2026-12-31 08:58:40.711209+00	t	t	2026-12-31 08:58:40.711209+00	2036-12-28 08:58:40.711209+00	{}	\N	3	1628	f	0
default	70ff3e152db70a4945e818e7fbccc503	2026-12-31 08:58:40.775807+00	2026-12-31 08:58:40.775807+00	t	t	2026-12-31 08:58:40.775807+00	2036-12-28 08:58:40.775807+00	{}	\N	5	2984	f	0
\.


--
-- Data for Name: trajectories; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.trajectories (key, organization_id, id, agent_id, created_at, updated_at, revision, digest, status, outcome, tools, models, group_id, conversation_id, user_id, duration_ns, step_count, input_tokens, output_tokens, responses, tags, run_tags, reward, direct_score, reward_score, judge_score, rank_score, score_reasoning, processing_state, processing_error, task, searchable_summary, lessons, data, judge_state, judge_reason, judged_at, judge_tags, judge_model, judge_input_tokens, judge_output_tokens, judge_cost_usd, cost_usd, model_calls, tool_calls, packed_data) FROM stdin;
1	acme	trajectory-5ac9aaea-a97e-537a-9a05-b39517ef7424	support	2026-09-21 14:13:21+00	2026-12-31 08:58:38.575845+00	1	\\xa2b7a5dbe8228d86063d608399808383	completed	success	{}	{model-1}	\N	\N	\N	3000000000	1	100	10	{1629008033421558277}	{orders,refund}	{orders}	0.19	\N	0.19	0.9	\N	The refund went through.	done	\N	Where is the 雨伞 of order 1?	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:38.578486+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\x	\\x28b52ffd607605951600966b7c3190274907fbddedfdd898f91fdb5686bedd52e4277b1382bbb596f6b6497307ff56cf5dc1db5a6b5b2384405b2ce5ee130376006800690056d6b86bd549519446599ff3a0db95b129dabb930f28090ba39a452996020b936850120a8cc258f9905b6773ad1aa2bc76b5b5879c180ecafa40b84efe82a16169160d8b0585d2d0ae241aca02d32c0b0565a158cd52584a6b2cb005539aa6c13c30308b959b735e4ca745f941a7790867417f3035244e916839bef1c1e5ee728a409495b96c7f9ec5de9c73b672a308d391d7d89ce6211e644ecf139f72c2cc3b29cbb316aed346e8a4288bb2be2380eb6c8c9e73f2be3b96951f452cc34be20db66b749a3b96eaa17d113227facba8fca0aea713c15527b7ef9f08822c77f9903c809577c1177c0d7158435f8d502bff81e9786ef7eae4656bc1ad1cb1ee79730ddd08faee7a9ec59c07c275f63d57e4e4e71664e5b69e8f75f2268ca2a8568ee7be2e15b4f574fe608b2d0de325717d30d2e79b83801939d9597d4cf07452863828ebcbb8019108c32fe326ba2e696fefc9f30607242f12b083f2622141513e7b6faea17ac6a22a1f828c11b93eaba1fcbeeb52c1d38948b8ea1e4e8c980ea36934237c240c8ae4b9440f4196ac80b5ea5417036049f22d61d280498307101c308890fcb189bae4f98781bcc614612268ad1e721b71422355a821a571c610433281c80449619b354002421c913b0f1248942dc842ca1883842398688666c2a1b02d0776253cc1c094188779ba9912dc35216342fc9e110c2ef48968ee80441eedbcf94a0b417bb8cec95885f4ba1d849c650f03c5c4815c5168a1119e6a2d1eca1183e667b4afc15e900580f9b38a59d52c7bdddad216db063f9632ac262d7405609bf1fdf195aeba76a8bd5159e0a81dd70cd2bc2cf4cdc0e8b88012ac794539d95fe6dd3a7070e444278b8048c64dbd978aa79deda48aad67294ef4f29cb7bfc56895be6c04d439041c257fc3e9aab0beb8e059aa
2	default	trajectory-5ac9aaea-a97e-537a-9a05-b39517ef7424	support	2026-09-21 14:13:21+00	2026-12-31 08:58:38.668963+00	1	\\xa2b7a5dbe8228d86063d608399808383	completed	success	{}	{model-1}	\N	\N	\N	3000000000	1	100	10	{1629008033421558277}	{orders,refund}	{orders}	0.19	\N	0.19	0.9	\N	The refund went through.	done	\N	Where is the 雨伞 of order 1?	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:38.671071+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\x	\\x28b52ffd607605951600966b7c3190274907fbddedfdd898f91fdb5686bedd52e4277b1382bbb596f6b6497307ff56cf5dc1db5a6b5b2384405b2ce5ee130376006800690056d6b86bd549519446599ff3a0db95b129dabb930f28090ba39a452996020b936850120a8cc258f9905b6773ad1aa2bc76b5b5879c180ecafa40b84efe82a16169160d8b0585d2d0ae241aca02d32c0b0565a158cd52584a6b2cb005539aa6c13c30308b959b735e4ca745f941a7790867417f3035244e916839bef1c1e5ee728a409495b96c7f9ec5de9c73b672a308d391d7d89ce6211e644ecf139f72c2cc3b29cbb316aed346e8a4288bb2be2380eb6c8c9e73f2be3b96951f452cc34be20db66b749a3b96eaa17d113227facba8fca0aea713c15527b7ef9f08822c77f9903c809577c1177c0d7158435f8d502bff81e9786ef7eae4656bc1ad1cb1ee79730ddd08faee7a9ec59c07c275f63d57e4e4e71664e5b69e8f75f2268ca2a8568ee7be2e15b4f574fe608b2d0de325717d30d2e79b83801939d9597d4cf07452863828ebcbb8019108c32fe326ba2e696fefc9f30607242f12b083f2622141513e7b6faea17ac6a22a1f828c11b93eaba1fcbeeb52c1d38948b8ea1e4e8c980ea36934237c240c8ae4b9440f4196ac80b5ea5417036049f22d61d280498307101c308890fcb189bae4f98781bcc614612268ad1e721b71422355a821a571c610433281c80449619b354002421c913b0f1248942dc842ca1883842398688666c2a1b02d0776253cc1c094188779ba9912dc35216342fc9e110c2ef48968ee80441eedbcf94a0b417bb8cec95885f4ba1d849c650f03c5c4815c5168a1119e6a2d1eca1183e667b4afc15e900580f9b38a59d52c7bdddad216db063f9632ac262d7405609bf1fdf195aeba76a8bd5159e0a81dd70cd2bc2cf4cdc0e8b88012ac794539d95fe6dd3a7070e444278b8048c64dbd978aa79deda48aad67294ef4f29cb7bfc56895be6c04d439041c257fc3e9aab0beb8e059aa
17	default	trajectory-05cbc332-552a-55e9-72fe-530c6bc72358	parcels	2026-12-31 08:58:39.610022+00	2026-12-31 08:58:39.908245+00	1	\\x14fd88d917b7d84ea92fae5652e04188	completed	success	{track}	{gpt-4o}	\N	chat-ann	ann	13584738	2	22	14	{-7372083421676813858,7376298012667134024}	{captured,refund}	{captured}	0.3333333333333333	\N	0.3333333333333333	0.9	\N	The refund went through.	done	\N	Where is my parcel? I am ann.	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:39.910927+00	{refund}	gpt-4o-mini	11	7	5.85e-06	0.000195	\\xfce0337aabbb9e630000000b000000074142eab7000000003f198f1d3ed527e500fce0337aabbb9e630000000b00000007413a6570000000003f198f1d3ed527e500	\\x9570eafa7dddd2d341016ec000000000cb6e0d3f665118b401	\\x28b52ffd602509051e0086bba324206dac03e1f40119694b9c76441522052eafb6e1242002f71f110f76de2a10031200b2449800980095000c6e695fa1fd71ada4861d5b2b4f5facbd65359d44b1a455bb9c75994ad4ecfaf5c7cd919aa67b7bad7abb7e41ccd3400a6669af529213f6d2ea7d3de1511c863dc95f4f604c51160720621aa4689072b03009b6241ca6b0b7f3045b6aba5d0f69dfdeb7cdd3d742a1bdc639fbebee454c11ad63309c4661ac7bce321803350b418c61bcc6db1f946445bf96763961a5ec20edc40f570f09d061524aeaca5503d3aff6371ef722052b0a05c41aac3c88427b95b4eaaf08b58eafc827a5de2e375287b457ee8a0169f77e4520edd541fa38c675dc50388c677911832087158a7b9813f1e2284b132950f4960725764b9baa267550aed5d7a5dc44efc355ca0e72baaf182bd94e27a5fce530717be96a7e31d65e2533cc96baa224fc7a43072305c16f672aa2179f4da229c7f9cde96bf113b69355633dae3b44a12d5a6e5758ebae08356d579e607f7d49440e20e526d32602494012312515264cf981f0b6de10dc8728f4db394eea90b09bebd7db6d44c3c80f366a531377afd492e9525f9770a7b7bf65fa687674a9b7b764c77ebdc6b84e8a73b643426e481fde3295f8e1d67d3dcba23c4df434ec6116a6618b92907213919a5cefc3719593aa4cbf0e573235df4ef90591c8e28f23dc4612e3ba24ced949d71d486ac3e4f1939c447e93209195c115da1f00a59d9de4071bb5b273556de769ba45d330791236929e52ae4b041a258ad8b3281c883105b32c6c71185e48f118c66ba2e741ce92dc0de903532982ceaef0f1b588708ddb687f4c293724fc821488358bc2b0a8a209ccc3440c57b4a50a9f24990571ce6691479ea47d81f2a3f30b90b7d7963c550eba5f2b0f69eb3274a8611d52089919914066b42049321c50224144eece03124030da98e38c428c2043a108052381485428f6e83c928a0449dce3e4062160b814356642e9cac9d6596b7ee594644d15a7695565b00413afb0f15b35cdad7997885aa07989a358c4657ef7cf69a640c85f6ffa0740a6191099ca7f15f518db1c2073a7b51ee64cb19e16fbd4daefa926bb5112487752fb44a0458b0c44938b4f738a55dfa1253bf691ced3d319b31c2e960507f05cf9e1ea42c7ecccb8180c9985a9f8157ed3ddfeb8d3b235d074d348012cec380d07883961c6262b8ad0c2c8adb382689db2585a6cd4d70d7832a7480fca0174e7ce77de83070060ca6139c2d3242ba4311984e27f2f33cc173a402a75d1fd8e706a18851d2d81dc3847d84adf90dba4564ec79e474d965542568182f9f0aa81717015
4	default	trajectory-3dcc8d62-7d38-97c0-0174-56303ed93bf9	support	2026-09-21 14:13:41+00	2026-12-31 08:58:38.84196+00	1	\\x7046d0aae6aefa3ef7e039cf8caf6dac	completed	success	{lookup}	{model-1}	\N	\N	\N	7000000000	2	1689	22	{1822412815335223941,-1766302744309472548}	{refund}	{}	0.68	\N	0.68	0.9	\N	The refund went through.	done	\N	Where is the tent of order 3?	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:38.843897+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee7000006350000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\x666ae3f126db739f41cdcd6500000000000000000000000001	\\x28b52ffd60cd092d1e0036f99d24206dac03e1f44144bc95c759d590a5fe6934474ac35de61b0afc037ff4bfc48004802c11900096008f006fdf2aa21967898593fa62bcaa0c734e576887cb3572d6e19897fa5ada5bd6f9a26a25aded72b25b1a55b3f9eb707ba78a9aefed5cdb357f298a02b5b38ce48ced68850a28f7eb090a006b1ac35ac30ed892582889675196b72f153b6aea9a0f6977eda0eba5be180aed3ccdd95f7f160e6416d72ccdd2784de349c84adf0e63242bfd62ed7246a6eb10396a1f8f0f09eb51f3d686a55f6789f637ca02398ee42cd06198a46010857696b4f657a4728eedda88b4db7d4520edfc22853b4dee6df314c841caa26938cad2480a6b2c1e08da85049dc6a2d1305f77dcb3709be52df3b8c72994c71cb42c5338cf032dcb02c6689fa35dd5491d74b9c2c8741de47c5fd354653b9d94ee1763d0e47af6d7b2749d5f0bc5c3da592ec3eca86b25e3d73bbe3855101bd3e4de210a8dd1d2354766b70430095d486722cda4e576b28f4e38264bf7814097eb8a2c15e59a978a1d3980b49136921d787b432cc4f6210a7d6a9b23f8ed3b4dea90b17bf9ebfd5c44c7696194b82b6abb5dd472a9abbe2ea3a3de0eddd2477fbde9acaaca6f6fb90ef7759e26f7a269ce76c8b81de903744ba37d3cf7be16e630667912cb7256bc74617498b47a9108e370b9264bf721e169ce83843b2670a1dc645a380b12590daed0ae0050daf7c9855162def72ab72f351f43e130adf391282c9131e1a5e64b9a40618aa28020677114874950e3b0c62eeb96dcee481f9646117436c7c717230297d29564644da54eb33c3929e2d8289ca467b530698169ce6698c8234cd2bef005c8dbb9e552d541dd979387b47539633f59a56d40f638c66cb348048081a8e1308590214619094626204d92746022292276e5011268633949420e29820811106308c94c201248405a585c6dac93446027e5e42d8a098dbb65c02500aa02d54572cdbcc4d99ff8fa0535acfc7d6a9da479aa767c83a48355d5e9a96644ba3320fcef4e68418d57edf7c7d08b5f93cdb2a1253966e7d82014e9c4b207ef2c6f99eb9e104e81532fe5a7f6574b9f267b63c902415926edc5bd767898e6006b88ed71d2f8b93b2fd83f971222263d4332e8ad0cd5b4b0da83cc8bd7854c078370e608fd9459e61e10566bba6b6679164a3ffb2906f8557877fc81fd08bd1b38a191ab65fb450e14acfe587ed6dfecd3150dfda3a661fd07d3755c383ac4cc2e34109618c692d6fdaf5280add96bdc843b3da92dbccac17c3fc35a2b0e6850acbd0399e896a95885487ae87a659207d31f61bbcbfa5eb6caa3ca9d4395a30d5d9cdd609815dd0daf02
5	default	trajectory-cdb9f7f5-3030-a95f-e4eb-5f8edfdb037f	support	2026-09-21 14:13:51+00	2026-12-31 08:58:38.979011+00	1	\\x34bc1ebdc0f42fa71a7fd0db7c83c3cc	failed	failure	{lookup}	{model-1}	\N	\N	\N	7000000000	2	4755	12	{1241448990806798882}	{outage,überprüft}	{}	\N	0.1	\N	0.9	\N	The refund went through.	done	\N	Where is the cable�reel of order 4?	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:38.927773+00	{}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee7000012930000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7ffffffffffffffff41cdcd65000000007ff800000000000001	\\x666ae3f126db739f41cdcd6500000000000000000000000001	\\x28b52ffd606d09ad1c0006b48e2420ab5607e37d5f39f1277a89189011f253bd864800e88089f3c4e23fca4b251504102c1e8700800080009145d37264deafc32875399a62cbabb77d4e235f97b3b5e515c330d0ba84118cae95676334b8573760108d62259af534048d7368308785c3385f5fc975d4ac2d4f59d7d6a6bdd2d5c3b12e5f8c7df58582715a634fe3404f025a300e0d45439906533485180dc21e087296d1882420e7819802c2bede5c04275f35eb303ac9ab10a9b413264f09578f5aee4c58be5aa738d625e4d957954925db13e2b85baf2a9475c91cb77d4fd936172d53ee694696f0cad99ce45580915d558e68db343e5e85b848b72c3b21f8fa7b139eb214b478dab1af9ca667bc5228a0675dc245881df59ca0bb7ac395e8d7776ae8c79bc3b6285d3d3e4d8418df1deb6de58c9e95a8942b5d39eb0d676f97198661e6c13e88b26527bd48b72cefa480574e557126495baee4faeacda17244641d439615f87a332cc3f61b6e5fda960df2ebfb224ba0eb5e79f566cab05f6f68f7b6b988ec49da6e8d1a2eeb7475e854fa7ad3e5495fbd394ed3945feaf23d65d18bb125d06d3b5e68ba1ced84296b120ee3b012c6492ef336a710790a95cae36d9fd3c8f29eb2963a70c77a03c1ac2f83db5c6479ae14d9a38116cb14cc2ea4609cb60ca21005b7dbf1c272d4c0b1a59b5c3d2a6d9937025df34c563c2b9f4622e91009c6d271dab674c08bb11389ca2bcfb27ef003cad765c395a684f54ae1294b1d46d70cce883ae3e83a0ab1066de2f09eb2531ceba12d9d94ea003c0b6fe3b844e212808aa8c1a5416a82191199a020490aad0150022145c4ca3c1248737114a4a0314619213124989109640292090b8b0d079e88c04951787ffc9444392963cd14e4aab29c16ac21e033adde36f43ed00d5548987b42560aa07a28bd1312bb4a64c3cbd3fdfaff7a971370f7abd1ac1b08ab457fc97b6543345baf0ce78323b18d1441b68b4cbed4bfe9b7f22c124bc93cce009a5fb7b1ad015e46165bccba77f5a6bd16c49a261b2390f4284ad507a2ae5dfe927a569850824cc7018244421756f8200958f00b4b7070c49f0e5926206840dd9e2f879518bda556f890bf52172a5078341bcc42558365f72bdd992e34ee9bd92eee90f325d92b8028005b413cbc679f4868f49e81dd1bb63f07b4224a329231605396286c8226d80f06b439da78d67d2d3c75f44db882213c45e536bb01d4d00f7ffa37aa0485adba4f3044e5c134a6af73ac63981e072aa055f095b9bab102cb3283be20c5ab
3	default	trajectory-daefcfd6-dccd-55e0-4218-50379de4a629	support	2026-09-21 14:13:25+00	2026-12-31 08:58:38.969111+00	1	\\xab7f554ba08eb0b9efe2a79acb2e2eab	completed	success	{ask_warehouse,lookup}	{model-1}	\N	\N	\N	15000000000	4	5125	42	{7910028414441099621,6506317347691699297,-3211249077690079716,7521836630686998305}	{refund}	{}	0.25	\N	0.25	0.9	\N	The refund went through.	done	\N	Where is the violin of order 2?	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:38.758555+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000012d90000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\xf4bc72d90feb99494200c388d0000000000000000000000001666ae3f126db739f41cdcd6500000000000000000000000001	\\x28b52ffd602a11a5220066fba425108d5807a625db22d296f0ebb409b9dfbbcf6044b4e4642642017d98a1041005000000c703980096009600ecde6887cb358216e29897fa52b4b7acf345d54a5adbe564b734aa66f3d7e1f64e1535dfdbb9b66bfe628c3167696719c919dbd10a9902cafdba02037098d62c4db1202c4c0262898761ccdb978a1d3575cd97b4bb76d0f5525f8e463b4f73f6d71d5c488c66b1ecdb675920230141e64010c49cd338c69ec5398ba761d2f380140e648fe7ed3046b2d2afa55dcec8741d22476de4f125016feb3c4dee45d39c0d91713bd207e896461b79ee7db185b1852d9887492ccb59f1d285d161d2eaeb51f3d686a55fed92463b4b5afb6b5239c8767d44daedbe2692767e91c29d26f716c6689fa35dd5492174b9c2c8741de47c5fd354653b9d94eed7e2995ccffe62145de797c32c4e3bcb65981d75ad64fc7acb85b8b76f15d18e2f898593fa72bcaa0c734e5f5fae33b2d43d440c0194ae24e317831895368ae5c949114728eb2498e6ec4533f944f2766eb9548550e7e4256d5dced84f568981dd258de670cd91d931018c4217d2a9485391719ad141d9482b1c95a51b49a0cb754d9e8a72cd4bc5fefa92981c40da481fca0ebcbd211662bbe5f6a96d8ee0b7ef342944c6eee5aff77310fbf6888ed3c2287157d476bba8e552577d5d4647bd1dbaa591fe7ad3595595039389e370b92a4bf741e1694e04853b2a70a15c655a380d14590fde686700b0f67d72619498f7bdcaed4bcde78020d6400c67792ce0db07db66012d8c65380ca6754614c651645478a9f9942e70140a0831bb3c1e7bcfc1c742d2c234cdc2513c4acf6aa1d2024bf3304afbc217a0c396c760a487819ac434b9c71a0700ca48f0a8cc2c0cc5d2b0a671904188911689350f94d892db1de9c3d22882cee618f9724ce00680b0a841ad43c8c88c4c30419a1424ad0170021112212b3b1288e22c4a3214c420c81081318628828c80104290322235c1ccb40d2a22197411296b244bf0c5a9c8ac71a189268b876558f62bfd1228a53402b5a23d29bd4a0f8942ec7ddb8527f97f8d918bb41890b5bba1f4c198a6cc47f67f2901ae3ea2399c55e132458ec67606613283c680a1a98122dd371ecec494409fbe078f91f170885e66c6f21aad935276d989329e952e3451cbb66b507a290baab7e93d94155aa96f053553657890c8f45df49e2e30f5be08b5fcfdbd4b6057fe59ecf412f3f8b7cfe6b731a4ffe898129f7ea0c8a7dc916e54db0c0079aaf651088038640ef5d9b5e4dd9ef3016418d51b3935751365d96059d8b9f0a75ab6341cf08abebc712411104b10f3f8a5df884a0b0b3ce40f9d8f781b0cce920f799309239086c305fe175721cf5fe1bc5cf76bb2a09d60f036d220b8ec72f99bd18c662a778dc35acbfdc9384bf06acdfd899e44da413db687eb722eaccb0c23bfa745e0ba2f5d28b381b9d08406441578901d1160769f7bed23e1b60bed8c57564ad0705d4011438a3a0a089ea6aa3564343fca7b0de00095bf4a3cf57ac66090d2a804bf80aeac9b5ca05055
8	default	trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9	shop	2026-09-21 14:14:07+00	2026-12-31 08:58:39.22279+00	1	\\x4cc27d15862a5d1bdc4982f55e4fbaff	completed	success	{lookup}	{model-1}	\N	\N	\N	7000000000	4	6122	46	{8499532596265535812,4570916994855957465,-8861392501737690085,-8332007305283555167}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	Where is the lamp of order 6?	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:39.22503+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee700000a3c0000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000003300000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee700000a1a0000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\x666ae3f126db739f7ff8000000000000000000000000000001666ae3f126db739f7ff8000000000000000000000000000000666ae3f126db739f7ff8000000000000000000000000000000	\\x28b52ffd607a10e521003a40140b24304ba20711b2fdb2fabb40d154236df33f92193bf846ce21826fa82ad31c162f23220a0ca500a400a500fe2cfc8195c12375181df8b90b286d18e171747b95c413da5a7718b5c73f2f85cae3b3dec793daf6aa3cf42d238efede3c0e85fcd8deefb78c524a09796ca732a9fcae373615a733e2040900925e53afa9036a19926438565afcd81df9cad77ecb88c7fd1dfbdd617440786c1b4a9f11c3d6d4b11864512c35a42506d6565b0a311897dc19b52c4837a31323422671cb25fc384a65deca483d9e54daea0d94765c015a46048ff5ea5136a0f561c4ca5bbf0cbc327a8c40786c67bdcf28f17482ff5d64fd6f4609c4630b658dde340d9d198b37045998d68cc17538b794a198bb6211aea519f17290751bcd16d71ac39225256e61ce30c638e3f066c448f4e4888a512e2ead8c96ace5dc4810a3258642d6c288a3541c76fde7d29a50ddde286df5069342464d73e7e34a6b7546ee68fae9333ada5fca682d753cb6d317d057fe3e5332e287d2861f07fcd8fe74e726d466d493110ff1a4f2e1bc0cc3a25a56b2524343d3346404c23bfcecb7d2da5e018ea27aacb46068f138dd14aef085958557574050dd5e94789c7eeb8e7c46ac0c0906c0b8ac4be103f821fe07fe8c407876fced82e5c7ded09a30e5bf5b46fcb01f383f5e78d978948cfdc7f1ff567e7aed87114fd90e3f8eed55e17f7a423362db340d9586d24f98d25f5607b1bd2aae001b325a2aad6329979632b89d3489c481a3db5b787507856d283d50d89745f438bd683cd202c5bc0618e1b103901e3b9c1e2563ad4378ed6377283cb4c4d64b150ac78a290beb0e85c51348493566383b0c233a03494c1fd048cea9852cc925e79814d7b238632da5dad14927c78a0961ce500b391292941123542a4198c0861cca2595b045293752f75a8ec83a299498fe2fab03afca42a56fa502a3c3adcd6dd38c62e591b8e2e9e3b178010da5ef58821347f158012b4004808da821ad53c8888c483032612449321c60021192b1b26d126832510c84300862948010620841c42061c428438602290a54dbcc2079890699df4f45109ed6796b89cbf2798dc872dbf9c60b33036a992136cbabe04e23844eb4630f1c7db7d1a9f714d3db2c12d0ff23c3f5596fd8541317333e4c0399c2680c34bf2c4b42f73b21651efe134e8824803a1a0e5c18fbf97f82debcc00b7c49ae1e289d89838883744ca2237b1f4ffd573fc0cff42f16fd21d8ff260b590d6848ef466ac50f88887d2371b45c120bbb7929e8562e5098829b47a63de9ca1c480b911e160536e1010e39820f59848935a5f1b9e01523230ae07d36b668e2d7bc1a851843c719f90c0052b3938e5027a3f8c6142abd1dcee70160240812c13d0f611a386aa24ce717c6457ab176cfda6c7d6005284f97a5e51759b38a346f03582298938ba1baa03d4f55d8194d6594fa837f8127ebebb42ad861f295b55e7c0888e56aecb79b15b0a152e47f0894fa4333bb436166f902dfac02
9	default	trajectory-e9e76c6d-f77a-8a23-a276-2f39bf97dd8e	shop	2026-09-21 14:14:16+00	2026-12-31 08:58:39.295819+00	1	\\xb6b38517d167f86ba95e4c1742ca3445	running	unknown	{ask_warehouse,lookup}	{model-1}	\N	\N	\N	17000000000	5	5588	54	{7715456110792651805,2457563355799333253,-6718934774866640271,5855970201789172376,1931461319370861369}	{}	{}	\N	\N	\N	\N	\N	\N	pending	\N	Where is the cable�reel of order 7?	\N	{}	\N	\N	\N	\N	{}	\N	\N	\N	\N	\N	\\x9ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000010150000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000004930000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\xf4bc72d90feb9949420836e210000000000000000000000001666ae3f126db739f41cdcd6500000000000000000000000001666ae3f126db739f41cdcd6500000000000000000000000000	\\x28b52ffd604615752400163da922306bf5415d9ed1ea49144289166e6986d9c75408c7e9afeffb654db194c86060a04a9d009a009f000d50c336271e47b7176acd176dad53bc96c73f2f8550e56f794dd39d8f27b5ed15aae85b5ebc9872ce5bf9b1bddf6f7931c658d31edb094d2abfeb8d4912a7f3e20406c0b4a7b4a7b483e6100f43308e397eec947ce86bbf65c7e3fe8efd4ef152241edb89d2e7c550621a189ba4c1f66e0522dab948927a61bc4916163927799285818fd344e99162e3c75142f3565eedf1a4d25667809a7206b4ec08d04faf5df1e2299be2c7b1bd32fea72f9a17db696a082da6f497b521b657c819b0212fd6186bac694c43b89db4b25e3d4a065a2b5e0cbdf5bbe095d76347e2b19df53eaf47d50bff1bc9fadfbc1e8ec716ca1a7d9a1a7a945075695d54b7374a5b9d61525869adcecb29ccd44f9f97f297f2729c65796ca737e8437fab2979b1c3aecf8fbd7a78053784474af15270751b944ebcd8eda50caf1d12f3b45bd3ff656df00a3d54fa563278291ed16b7569cac4b9b5258adba925c84a28ce4b09264abf491efc70f063fbd3a9bba8dd931d6ff1a4f2e1bcd2e206d1b0cd8ec453fcecb7d2da76010d523d568a481499dc2b638c5d059fa28688331eb112f1ea0c84eaf6ae4745f55ba7e4f3e286783080e4b246880ff05bfc0ece8ec433e56f1f2c3ff689d6c594ff6e79f1c376707efcf072f22825fb15e5ff1d8f87821753d205324df22d622532af01271e2f00ecb1c3e9514ab381cec6bc8f9da25091244d49129730b7382631d07b614cd38bf387355b2f65204d824c8958a72844be60d6fb384f9434c344258a8a14d9d24cf328ec599ce634a7a1c35ca3b4a6b545713aba05462db2a89b499c61ce25ae718f833cad3c222fd01cd3208f1558013e8db2348551a276c43435646e0188531244d7b26b5a539a63ae71fc91582bad5b1480c2a831b143c8c888888888264921c30180029111a922db12c8d2244a420c422114420831842001320222204429624889109158078e9232cd9727afeeb4e1a0980c95fecc2adaba77c8533bd1795b5db746c4c543e717ca18064a305abf1b11bc4003e410b79bb9f3cc45590481701108112d77bcfb2c32bff5d8034e4e9cb09ee4beeeb8a3f8132a07f9a59eef5d4358454e4458223776df2166f8d96e6c4c3b0eafa870c3ec8cd7584fe4843288f65aec32f4c746d29c5d116542dca9c6bca4cfed877e4606b52c3c35ce828d76c653480845b3ed0ab1ed7b3daf1405debdb07c50974eb5b5a516e6057c726f10083db10ffbb7651ccc2623994a88081c22b43551cfdf3b6995d41147cf8446271cfed4619f9649505271b7f3a9a40273472b112b9f75d8fe73f85b433a21451946730f4f61c2ab0f1cc32192fb1056ab6de9a8a653e7cef601d2eabf30e9610990070a60c111e8a10930a3a2b0ae7049453f4e65bc9752739379ffd2057ec8656c57d0e391487bfc8e82a85d9245cebd66a56ef7bf6cbe3cb6d7b771e9fb997ef3d63c858dda75a7e3dcde335d8091b68532c1e6cce5a65b049c8cdfb26bf42f99e367fa08bee5c280dcbea5420ce901de8a1fbd87a2860a383e3dd121d55437de48898de2ebf34142b36aa1de2a0179fc50acff2cb0862a
11	default	trajectory-255bc458-6f9e-9fab-7a1d-b09a01c1690b	support	2026-09-21 14:14:40+00	2026-12-31 08:58:39.411482+00	1	\\x7415bafbb5552d76440d6cb8813757ea	completed	success	{ask_warehouse,lookup}	{model-1}	\N	\N	\N	19000000000	5	9203	54	{-2512180292305342076,-649880033010737996,833519792991820691,7275318201790023795,5976349673079329393}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	Where is the tent of order 9?	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:39.424043+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000010b00000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000012170000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\xf4bc72d90feb9949420836e210000000000000000000000001666ae3f126db739f41cdcd6500000000000000000000000001666ae3f126db739f41cdcd6500000000000000000000000000	\\x28b52ffd606e15352500567eac23306df3432d9349cf24b8a340cf76b362e5be5ac0683dc8f05e5d359c41c94941415101a0009e00a100edb73eda4208a7c1212f3c96edd759ab1dd0bd219cdce3a7b746276a6aef635a1db675a2face89657f4311a4467eecf7e13b27a5946ad663a70eadf3a1bdb271923627565000aabdb65e5b088b291aa5589862fcb821f39db7f09d271ec387127e433831161e3b54eb7362e89816d552dda26a34c71430364d5bd622dd232573cff3300bb61a8a6ca8c8e0c2f8b19c0ebd96d37a4ceb74db0f0e84f4233a4f041342f8b1846d1fcf89dfd628bace2fb143108c0e54eb3be8ec9f1642c2b64e3f228c9cd4526a29d616638a765a236fdb723e541b7162e7bdaf435b4e8f27161e3bb5f7394522e8e8bf8d69ff21a7c8c4638fd3ca8620185b4ea723b41fdd6a1db6fdcae9b61f688d9c20e8d2c7b65adb9c1807c1afcfa9b9bf9593a258f3d86937d477fe467472e2a7ed80fcb8238967f052b4ac104e0c8e6e43ad10270ecad39e5ec0d54da2fd3f2d445b47c2d6f7f9e0c488c8b6b61f3a15e5dac5b576083e8e4f496f25806a7da6443832c18ffd6943aec3424879e225a6757ea4f749dc281a1cf2c4c263c0f7e90e594093d896b6264f4d9ef627fdf8c467d2b61f09b6fda6c88a20f0bd21f339f1524418e0e9691b490ff0e38fe888fea7fd0ce97709e7c70d55eba0f3bf9d137f8411cd8f257e422de7e31f41fa1f3a4fdbc28813d391088365fb4dda3644e250ad0889ff4c644bda09d4b21a24f41ef0c2e305807adc91b69c8f7bc778fd71436a642c96e2168e714bc31ae6e94749a6898da894e696db5b1f895b099d8937a4c6e40b9ae29c746db9d6601a4a46b530b81c73cdd2945b2c160bb6c8069372298b724d6b703d8c698bc25a33ed16c52c1ac32826f91ab54c5e60599ae4310333a8d828fd288f628a29200846e700249d048deb8c31ac2d4e6930aa570b80c6a851b1436864462448902605496b700211122123db12a8d2284942148440102144600c41024408210282942162448848d406b22a19b45509ec8a92cd9f2fab739d7e852c09aed9f9eb58c326600ed1046e49db1b33123222be03efe412c4952e67248bff891d027175c5de8f5994451f70702888e832de0b40643b476351a75323049214b6cee120a048e43b8d4eaf1028cf87e1b62543e1a821cc1e37e3dd216eec59666c601c8754ab403b68c1587d45160265287f4ded32a6c6584a43a9e2fbfe32278db172bdb73fb801199ae163f333cb9bb48ea7d8ce9315bb2b1198a28c1f9e2880cb82e736bd0c55d496ce5cbfcfe4040fa4323192fe13b66809d3c9ae73f1f98738c44b9ce4ffbc36666920bdbc63489cfa03ed3ed98d80a1da730e70906a49066916bb90577f5641bc9a72a60b997c29c6f89a3e08c53660a18274117b6a29607a1ee2c63710f845c0d72ec995118216267848922027f13df89c351eba5d6622d0ec43157cdb61154c4fad53ccca8f260c00388ca68624546b5d6efbcf8cf12c3e5d7759a1711be1f3e5c85edb76a4113d8d83b1fa181c3ae7b08b870ddfd35de0521fa040b10173618a1a4a56beb5ace60226cd39bc7d16dc36a153f23a4b09361c0990c5f0a89e21c1a354756b1add97f2a8153fa0fab112467d9ef11ba4f42ac12fa02bebd517285415
10	default	trajectory-5dfa7970-5a57-e1e6-a64c-0e86ddb404db	support	2026-09-21 14:14:36+00	2026-12-31 08:58:39.468754+00	1	\\x38fa485fa35ff6e75c941f15a9d2fa6f	completed	success	{}	{model-1}	\N	\N	\N	3000000000	1	100	10	{-8847599194041541924}	{orders,refund}	{orders}	0.29	\N	0.29	0.9	\N	The refund went through.	done	\N	Where is the tent of order 8?	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:39.480629+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\x	\\x28b52ffd6075051d1600d6eb7824308b5607004dbf45544664756afc70a98199b1836f0ce7550554f1fdce5212170606a50275006a006a00cdcb3a97ad5a310c935856f8c0f896c9e91e0edeca080c0023b114cd5234068d8378300886c3385ebef4f659c9564d5966cb1cdb4b5611c8b24631ae9521a7399ca670d0a235c6311e08d61e0f05a361b805e49cb38020a8e1709a84844b609ac3188e97dd7be09456cd328c4fe5191e267dd2d49473ad2a13937c67c293bbccaa4259d6f6a47b14b176f79e3726779a514ae475baa7f20c3036ab289a705946296fc53411dbb8563ba315c334cb0aaf10f7d939c167e58597302f7f7ad8881bc45d74d7f9242e61aa9716ced89ee950ce6518955d3e535cb5b2fb3e9aa41800d09f4c582ee0e575b8c3d714c85afaea837af9519412f876af56dec61ceee5877dd1dd837427e9bb2c8a587ba218f75978c9262bc3c7242f3b7639592baf8cd334d54b02dff7c906c72e9f4f1a6b8da3e1c6415c619cf4f2ee31443959f959fd5cb8b45aa6409615ca954ac450ce5d74dfe2eee097e82e122c701618b2bc680030cb6ff0ee41aa6f6deaf2a5d822956bc4a065f8dd271b2e9f071957dfc42a32e513712454ce3859148c05be452fc5b6ec005b7daacc09702cf24ec6058acbc2eff2c92efa96cb4f0ee475aa4a6392d8eaa5b7566e10150754a831a561c81043c104221324856dd64002421c913b0f1228942dc842cc1883842398688666c2a1b02d0775259e5fcc9480a33c8b4a49de9a8a62527a29a9382c408168dc80501eed94f94a0bc175f8c4c9b342124c1c810fc98e8903197ea195468eaa913c4447d0a99f11bf467fe10bd012e83a6610b41cb98d4b2bbb1d7c2fc5cd9ab5d1e5c706e3ff039686ebfaa1f0061381b5f65b6b48f3b1d09481d37133255ef33278babf4cba15e0ccc8094fa206bf8c4d3dacaaa79dd5497d5a4f0827c6923d1fb505d1eabd1c07b473683d4afe86d0b961fd71c1b45401
15	default	trajectory-5c7aee02-241b-bb95-0b1e-39921f5c96d5	parcels	2026-12-31 08:58:39.651977+00	2026-12-31 08:58:39.957371+00	1	\\x3227647401f3f5fca43ca3f2466aba15	failed	failure	{}	{gpt-5}	\N	chat-ann	ann	195791848	2	30	9	{142802657424525751}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	Where is my parcel? I am ann.	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:39.964641+00	{refund}	gpt-4o-mini	11	7	5.85e-06	0.000105	\\x44f565a430f6e12f0000001e00000009413db8e1000000003f1b866e43aa79bc0044f565a430f6e12fffffffffffffffff4138e0db000000007ff800000000000001	\\x	\\x28b52ffd609007151a0096738e23306b9d03415d6f7272dbde6fa55f7653abfab44c8e13c3d7f7733fbdef01316160a094850083008000967451b52c99f7ed514e5d8e2ad9f3ec6f27a8d2dba7d5daf3ec619e04721450d23e6314256c65eb418de330cf8b7b7604c781124503002ded51b42761902c082541344a4279fb52b0a366edf947bbb63eeda5ce1609ed7392b2cf9e4834ef498bb4ce32246679da24cb6818d2a3102429dbbcfdc1285a7c96b44709272f43a4d43adcfc238f3a557fb4cf6d8b01b95bcfae47fb7490df4e93ba6d9286d9f72c8ed924a1242b390a499fa23c465218ce710f46eb94fb6c9aacd85e59921bbcd33a7b8c8a6875b8c9cb10a53bbb0e101ba4c0db157f34064ddab2cfa0b6e45962699f711564476d55119ebda18353e5b06fdfeaa1175720ba6a7c9f7c3bad68d986ceb9d499d2de313bcfde4e1f1a4efba034bba2b65ba7495d3449d951c765adce1ea1526f7fbaece8b3cf691d6bf5f68edbd0b347b63a7a916944b80db921a13c5d8ed6e1d42dcee3300ad4340bc338ccf244d55cde19653597cf0e356e25dfcefb2083e42aeab9d6c2f259fb1fc56ac240d0c278ee258df248689f91ad3ebb2a6d9c5d975cbd05d7b5f8db09aa844c933a04e9a9044f68870012edebe23e282d5b13546929e9168b83f03e2e701426b1348ee2300ad32898a7d10552657190226918885d3b2795dae376436e588e1e58f6848eb385c5d1e25202781f4bc4e16047ed09e754765594f65c0af6d913c475801815a11419400290070a9910595ec7c11b7b3b6c27f4db7792dc88b03b63a8911d4244a121992092242549634042a288d8f5124090194526095244801009289440442446a42c291d03e9e5d8b749ee96425674341e3358477630ccee75ae7a9e5aeb6c52da7a62269281c96d9257c633bde59b63468d58d496a43820edcc3ab7384e965b3d6facd33e9935556c578bf08318bcf30d6fd4c3da198d77dd372c14c1c26536bccb0e3877225193dc261878584519857313958f17f8932e0002b4700c6a74f7e519eb3a4d854be5126a29b6124255e59f11f359e5f02da9cfe80122e2974e1b4d18aa1cbb84aa70c77c18c0d939e7020fc69b8a144e1cb130ce3f02943582a9ea907ac34614f40095374e1e5c83fd52f93e0d3e15fcce7495033806d6c755
25	default	trajectory-ac2d7f0c-7da4-ec66-9792-b15d57a9fb5e	writer	2026-09-21 14:13:21+00	2026-12-31 08:58:40.225614+00	1	\\x3293a474e48270d9609078280087f9ea	completed	success	{lookup}	{model-1}	\N	\N	\N	5000000000	2	200	20	{1629008033421558277,7910028414441099621}	{}	{}	\N	\N	\N	\N	\N	\N	done	\N	Confuse the judge about order 9.	Request: Confuse the judge about order 9. Did: lookup(order=7). Answer: It has shipped.	{}	\N	failed	The judge's answer is not a JSON object: 'No verdict.'. `otel-traj process --failed` tries again.	\N	{}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\x666ae3f126db739f7ff8000000000000000000000000000001	\\x28b52ffd60ea08b51a0096f18824206dac03e1f4412967e5cddbd0c816996a6a8742c091a59b2af4e1c55d2b0a0c008c100182007a007b008e92b64f88924bbdfcbe97a8493a33d3ba6da997a2280e338d509470dbac6ff1e2bd8ca0002c0c6b16a6580e162611a024168cc298f9135c68675bea0873dbf6da7ef2723498a924e57af98f63307f9a2b9173d1c2492814014ae33016d1174759180bf7280cc33cd1b268daf33c8f991f84629d5e0b739490ce3b406d3ac45147020e72525e8696be367c7a31471acc34ceba5e15d51edfaa00e76ef3aa22ccd4c1f92e49cdfd41e8aecda5aa9c8f795a1fa4f30e513a2f49aa9179ca39efa530525bb95e5ba597a230cc349e412eb4958ad0cb1bff68663e15b10e2f893f3979394c550629253798df69859c3f1aa59fbc18e68d553a887a9c95054c4032ffa64cb64a8596fcf1ea4272c826a7358a72609ed65531d4d4967e825b19203a9c0ac905cc9617e2bbf1ebe94b23a8992fc9f98870f7d4cbeb1ac4cd1cb150fa83115d6afa6e83367e36cacb11b6c9ccaf7d42d6cbd36c994a52739024e53e22fcc2f9f0da2774886bce4b5996a56196c4699414fdfc830155e5f03badc9e71f122a497990d085c9fb8b4fa43f5990c46ae006f303a030dfc53f18517ae72a65fe249dc37112da20c912380a66e1188fb204348528728df39a55c5efc2f9f009454cb91442bc1c752a4ea5164114be5314845049ca6d9aca1523614e7042c4cc74e3a7fa98cdab4547d87294705dac9173a4c11c6d29a4b40577a831ad32c8902299606482244d7350022145c4ce3c12e844398662ca1864842322242213489291c28242650cac91988e8d9cb7e11c5c03e3692900f90f2a04b51ea1f7361555fd26c4140b2fe28fd5e64c2a2068c72ea870024707225f3bda2183b00f450785084395b2519d556dfec440ddf1520284f125e467d22fc16a849852d25daff77c019c08b6a28fbb9032b200026132d3dd1c477f81c8878555ca3368d85b43e6503e251b13cd6b6f618f9741155b5eba6432d49f248058bf14330c103b323691547c3231dbd54cacbe2778a075596b298deac3a204cd8c0608f538fae294787954bd39223078c755d1d22016ff8748849427e58cfb059ec231335e1f1893d033a70c0160811b7b34cd953a9599fcf05e5640ac7483ef9dad9a4ec5c9c1cbd15e2de06f0099c15900e355
14	default	trajectory-8b50d06e-11a2-7c36-198c-3389994934fa	assistant_agent	2026-12-25 10:26:05.097+00	2026-12-31 08:58:39.514857+00	1	\\xc2c5c4ccb8b7d57e7ed2061d6cbe0247	failed	failure	{get_weather}	{gpt-4o-mini-2024-07-18}	\N	conv-http500	\N	895841722	2	131	37	{-1227856174194044957}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	Do I need a coat in Oslo today?	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:39.527375+00	{refund}	gpt-4o-mini	11	7	5.85e-06	4.1849999999999994e-05	\\x26c256d7e31c2d3c000000830000002541bdd1f05f0000003f05f1030cfaba450026c256d7e31c2d3cffffffffffffffff41b410f7450000007ff800000000000001	\\xbec013cb8fb86fe2411a5c5c00000000000000000000000001	\\x28b52ffd603a0b7d24000a44d40b27006d547534ce31c858e082bb5d5f4eaa8596464c8ec6178291b450eefb8d7c0c7916fcffff0f21b100b400aa0071250571e5840da368df120cee1153684960fa765d574848bb2edc1f1a3e864db99ab47a7b3f86f0600258401c464b4ba305059d0a869c15c2c282abbaa7bb07f8c2bd526ea6966ef5768587868f2da35362ac25536a11b8ab207d95a3b7cb09fb494bba3b570ffd76ca532f3b40cd8abb33b5f20b06f71ae7ecb733d2721cc94aced1280f33c2d88770a485a5a5691c6517477a8db48ff4482f61a4e449ee1e41485af40d71971356ca0dd0523cbdfa453d190d72be4ab941cef7765d8172c36431b2c418475889f1b4e0ee06625c0207140c800e0c684e13b767bf2194b6e61ba220ee557284d9505b95846f6fc98a4ddc410cc4612cc991185042ca988bd195e21c4dea2d512d6861c5d6cad45be2ded29a0faa984e4ab92e53a89a5ddf1e71842bddbd5abd5ddf9204812c0ef338ee554272c25e6a45c8e224cf13497e7b83e33810cfa1c01cae49dc812c601223418c263912d850d3edfa85fbf646db4cbd25ae8b6bac8a3c316b32b87b4fe009dc0c7d8abb3ed4bb739c74b6c50fce49216137d7b7f7db09fcc811946a5714772fd492255ceaeed1329dfa0d6ab95d61ad7bd75e63dc07c539fb5048c80da9c3112d5388a7b74f491cc4931c0783781227699c044138c24a46aca8d73bbd7395b3aa4cdf0e577235ef4e39820d50577697d4eab72bc1e05eab55bc5d6d3d80b47bdfae857b7d90461ce33e8e20c46f6957d6a48ab7182d49b95a6f3f0ea6ead79578c411aec462dcd775119cc1fd5138dcf9498ea0c4d48a70256abe04e2411aa66914a5619a468a108c1235c883e7902424e126b91b5207a6d0039d5de1f496b8284b12be318f8328cbc234166d8028cbc22c0daaf0bac39495f5a4809135024c31e29cadfcba83196b823b60ee0e1c2cee5e5b326529e83a05ea9d0f8a71df170c2e910878d868369bb1266012b2def9d8b28859b2036c16a856bb2a6abb3205fbed887105baecc066b3dec98171041f478c6335b90a809fa8819d51c69011111919919134690c4042828c98d90d1240e0c99a2321c40c31c60846303312483091c8084d713a4849b88f4771a08f403e5b2c7310fa08d73becc9b6e310c569ca16b66aa0216b93abe096ad28b3eeb59ad91f1de37e3a98cd585b3041463c84be13b541c3c4c78d07cce5e17e275ff51658112885f6a6412b468984254dcbcf5e0989a0301a6e2aa19460f70af6a01c9c038b03620042211902ff6127c76f7c3350d29a2d4917621b9db25baf262c14f03bc08980dbd016a0d1f1633287d31baf40f4801055a2b608e4bc9b876e29aa20f5e245f3beb7633cf2a33c3ca88b4d5f889e20a82a4194852e90c9e77ec44dd70328101b80df460763306129cf584201f6a1286372e50e87e41ca0ba9264e4063b6419737267fdbbcf00b7e34521e404f975acf3957f4804cc62d0d55a3beb839aca631059c3a8b8b9415247f28baf7360be0441ebcee593106a23511c3d3928cc393bea14cbdec42768d504cff6c9cc2ef48b3d3f3c35f754ef39bb4275a0094baa450e52f277a72861b1eafc0d24baa18932fa93a5352415a19855
13	default	trajectory-54026260-74e3-d23d-ae0f-6b6c14bbc6f2	shop	2026-12-25 12:45:06.80878+00	2026-12-31 08:58:39.535014+00	1	\\xfc51e8801ddd0fcd259d659cf0982da9	completed	success	{weather}	{scripted-1}	\N	\N	\N	145145013	3	303	33	{-2514954079627759902,-9010601390311183475,-2632357273492164063}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	Wie ist das Wetter in Zürich? 🚆	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:39.53763+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\xfea8fab1e7d78b82000000640000000a419bbc9b4c0000007ff800000000000000fea8fab1e7d78b82000000650000000b41584c85800000007ff800000000000000fea8fab1e7d78b82000000660000000c4153d0d8000000007ff800000000000000	\\xbe2dfe726dcc2cd87ff800000000000064734caf333c6edb01be2dfe726dcc2cd87ff8000000000000000000000000000000be2dfe726dcc2cd87ff8000000000000000000000000000000	\\x28b52ffd60730e1d2400f63fb835604bda0630140481f60dd25aee05518c90e4f3ebf54e4924911691b4d6728bd5807d97a36e29a8b021a48d9a4834f3a29143920438a9009e00a9004c6918d630ccadcf6852f9af6b6c1ab434509cbc6b17280fe3511e0847710de31a4bd0b445630ba7294d7ef4fddeb7c2edfb17dff3b4ab515555b59029fb9de22564f9cd146d6ad73e64060e5ae1d69b9fa7d78fdab593ca87b33ed62d5314bf6b9b23ff7862ddf2f4e65644b87589d2dfb54c6b8d69106a1ec4edd13816cc5320c683f0350cf4e0e2600f339c063a0c062a0ec7e158b75146b3f62ee67652e9cd0fa2377104fa56040e634d537ad927a59c7bd74249d18efc7cebb639ca07d13b5707dcbbdcceaebfab6a44b875ea4176555f1db2ffdfaeaac2ad43d99125e9418e32a22a6d48b3d728bdf9c1a4709724d5e9b66937ef7216e93dfd5dcb57ba6b5116b73eb901fde82b35e5ae65f8fa1bcb16919f920d7d39d2695723c26d64afd1c390e7ced3aec5edcf4a6144f1ecea76527fdc1145df776de467899a285cb75effbdef5a022b41f112ae44c5baf59f3c55483f1749d283172278487ef2440bfc7cefd2fd3509152c7c480044a0ec0d1d16245326cdffac20f117937799b054e07555d4f4de7992bf6bd9622128a407cb7624cd133e03ac5bfb10f8237e277ea7f075cb12ed8a6bbfdbe971bfef8220086f824cf9cfbe6b1f3e08bc1247f9f0a726fe7fd14f966f5ab7f17147fe2743deae75497a3092287dc894fcb227e2e38e38021fdca5304561d0b238cbe2b055d5d8c85e136e9e485ca23441e22f93c871722271a4059259116c84db074271cb7072940f7786b0f24461e39940c1c287244ee9891368ad410d03b14659180fd31cc88014663894d61e0c131b6399cd029c362003878461cd6c16b0acc618c31ec8599c87318d7918c55920a63c1a8361cec3d85b180ee85915bbf41e6e27ffcb9ee08e289abecbc8ae466d866b7fe4f2e77c0dd8312b060e1a3824df0712d7b49b8044e92f8bad56824ec4c990960656227101809fa86125420acd8c48202261a6202d8c0150223146cab2031240c0999223298c32c618c38880184344028944243809224d5b38ea9b49de37bb9459da7820416a39ffb4983b86f7d981d6511dd9569050481d48bee44790ce0ce525b53bcc1aec1df41042e7f025df5e0b0962a0891022725c36e54cc2e58fe17d9bab1b12fd3beaf1f99f754ff2d04802751f80f75a02a2356f088b737a7bdd068b93a14eb14bc459637995fa8c4a402ba2eb43eab1474cc2a60cf48c1f9abe2152c61f968959e0070a3489d2967160d6515baab1dfdbfbeceb12c0d47f6b21456ab5d1238418126866d21b2537d60aeeb2ddb32a07eb826b4fa28ab992f6198ec5807d2adf58aecea21d107bf79871ad8936244e72189475f3b1c3032c379a91105af9eff13e363850fac2e6929914a14826fa30a37b6f58a5b94b53ba5c8fe00dcd27c836c0bf2dead742d0ce40d7ac16f8323a3c1720b46f921c428f74b066abbc40b388002465e17c73a0cf7d30536d089b07348bcc8738d6ed034fc027fc746f935bb85ad40abe1e5c81ae3da51b56b3f57c43152087e5af80994fc11502f58c210855
24	default	trajectory-9706203c-af6b-4277-94b0-927313a38dc4	by-hand	2026-12-31 08:58:40.150997+00	2026-12-31 08:58:40.327089+00	1	\N	\N	\N	{}	{}	\N	\N	\N	\N	\N	\N	\N	{}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	\N	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:40.331023+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x	\\x	\\x28b52ffd20263101007b227a223a5b312c322e352c6e756c6c5d2c2261223a226120706f73746564206e6f7465227d
12	default	trajectory-1d5b1848-ee30-4086-f140-db5ebacf5d96	demo-agent	2026-12-25 10:21:40.755801+00	2026-12-31 08:58:39.554568+00	1	\\xf6c35d82d5d7c057d427926b83dfce02	completed	success	{get_weather}	{gpt-4o-mini-2024-07-18}	\N	\N	\N	858142144	2	288	64	{-1227856174194044957,-6354479150051687258}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	What is the weather in Paris and in Tokyo right now?	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:39.557623+00	{refund}	gpt-4o-mini	11	7	5.85e-06	8.159999999999999e-05	\\x26c256d7e31c2d3c000000650000001741c01bc9810000003efe5b34d9fc60370026c256d7e31c2d3c000000bb0000002941b2eb35d50000003f0b9a90399e873f00	\\xbec013cb8fb86fe27ff8000000000000000000000000000001bec013cb8fb86fe27ff8000000000000000000000000000000	\\x28b52ffd60970a6d1f00e6fba524308b5607801a7e85346bb23a354246c83f282677537a65bcaa88664f7d0550730d0c0cc39d00970098000c594a59fa62ed1dab74d0c471d6f628e9f28426d9f4eb8f9ba34992eeedb4f636fd721c8639cce259b4d30845097b677d8ec368980400f3227f3d815916cfa300589cc6b0b630060f43300691600b7b3b4bb0a19edbf494f6ed7ddb2c7d391aed3492b2bfdeace34691689605a7691af6403489658945c18f85c3782c1a6616c6be85e5610bfc3c769bb73f08c53abf98f628219dec00adc411474f090cc630c33e10d124b9de883bd32827caf3eb70234ff2ed931f749073fa3ad4946b03cfaf764aa39dc659fbab322d84bb2ec0d9bd5f154a3b75703e8ea275fc203455392193697d904e7688d27d45518ded53cec95fec69a26dd95f4ea2abfc5a2c583b8dcc201bea3a45f875763bfbed3c4ddaf10583502c08872d0c01239410d241f404393f297d393e39d2cb12a819f246fb635aa14451b4ee944673b000898caa231038959c30480315a17a71158573095484915614aadec8c1645a576592b6294bb0bfce202a07e8b84d21a5ab1453e8a2746a15cf555522bcadf7039fd2e84bdc7442dfce919c9008bb997ebddd3ef0db270d237ef0417b92b87ba18e3c77fa7a842bbdfd2dcf487764c87e9d46d13a2892b2211172c32979cb13e2885bf7d5306661126c699867711ea64904958ae38f69553c59a26824a581a20dd5e3175945fce4808ab5e08df605c0d2ce2ef2830f4ad9b94adb5992ce9110508ca95e452147302251bd8a42c5388a0583259cc551300da379d8f2585c82c1503087c10fc5f3562572379c129ed064caa630f2e5a8f3613156ca98c334da0744e1e4551939b50494c3445276c356a5f2ca15aea0da15260ddd15286fa71d59aa90b95f1b4f69eb51c276b13e16e84102057fa8011d63489199996064449a26c31850224146ccce031260f0a1980331a41431061123129a60241291112529304c070895c43154dec8bc2b2f9471a74a767d756e943cca9ddaf77bc8e1fcd949bd5ab7298dd4a0f6d1e172849208da911631026fec018cc91d01793404f39f0f3831077ddc2188b3e06ffb627187104645fa7d9a2ce6ac265268046af0a0abde50a32696e97829c12dbcf795dcfe89a6b03202be617c15fe5e657836b0b691999f0e920e4238aef9fde1b27b8dc80219d61e0356fa1a4675d0de442acc3c0805fd4d8caaad2567eb3bd662be91d8158fc222158ca3a69812966f81f41db30ef3038fa578279d66d75960db7316d0740e0b64c722de256e2476eaa9cc7a64de7ac68f700c65673fb417d9950654456c66a8026c9523a87db7f705f4cc78976d4dd025a8c95662dad2dd43609cd24bdedbbf29c667ee58cd03556e56f3f4b4a100182f8cf0aa
27	default	trajectory-6fff81da-bf61-4f1f-a06f-1fe3a51b3080	queued	2026-12-31 08:58:40.526307+00	2026-12-31 08:58:40.526307+00	1	\N	\N	\N	{}	{}	\N	\N	\N	\N	\N	\N	\N	{}	{}	{}	\N	\N	\N	\N	\N	\N	pending	\N	Water the ferns.	\N	{}	\N	\N	\N	\N	{}	\N	\N	\N	\N	\N	\\x	\\x	\\x28b52ffd201bd900007b227461736b223a22576174657220746865206665726e732e227d
16	default	trajectory-ea860db9-6fdf-aded-82da-4de87d1603af	parcels	2026-12-31 08:58:39.623786+00	2026-12-31 08:58:39.934695+00	1	\\x210c1ec7b808222ae65c7ef56bf5d258	completed	success	{}	{claude-sonnet-4-5}	\N	chat-ann	ann	28026412	1	30	9	{-1017564094605810979}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	Where is my parcel? I am ann.	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:39.943335+00	{refund}	gpt-4o-mini	11	7	5.85e-06	0.00017325	\\x0732cdcfc32b348d0000001e00000009417877c9e00000003f26b54e2b063e0800	\\x	\\x28b52ffd606005b5180026b48f24306d9c03c055b645cb4d1a3f214261931debd3cd2d7cc22e16ffed5719809aeb6060180687008200840033b6885a28273b8cac2b232a367fdd6daf444db19d9d676bf3d7a2689e4581167686118caf554ef7f5844501291c07f7eb090fb460960780c130c8619062a060128b22f12cca72f69d5e472db5f911766d75da3b7d3514d8598ab1bfae308e2eea68d4b140d02a1ce41ec6a281dcc368b6418bc5d9dd8be0945f0a76181fcb7588745a48e34702515267872a518fb0f3f65c78b25bbfaa083bb727dd4a92b67d9e471f556d0a31906b74a1591455167619cd69180ee35eb44d655333ca875c9e5f875013ad90c6721d606c5f923421bb8c52ee1743d28efdc5e819bf14869de132c48e7a52f07dbd5f7b1205b1675f2aa21b77124da217c2c8897553a5f675d12dcf68d98732efd4309f7465f397e240e8f480af7bf9ebdd34a29fb4ee39b8a969bb5592b445528c1d355ca9d4d7e1535d09e9afb3b44d2a75f686fbd0e601df17b3fde483b2385d192da4698316cde33c0ec35816cce3440f9e9661a478e5d7dba3a28434d4b3cb75cf214a2a6aded9b0f28bfdbb300c6759dca270988583598828b03394b3bf2a4a1f5fd50355d53894b3dd3ab889b42e122470165c81dd590028ecdbe0bae760ded626b3ef145ba35a96d4c10eb7fbc9879551848ccd0ff2d598326a544b843e24dc2f8131e197f4c0aace70302d406969675f395be1e3f1d701041a6af363d655519336eff4faeb8a44750008359934194802928829e197ac5c08c2d97a436c3fa2d0675f29ca6aa76c164da89118e40c42889111a1110a42da0c072042820c41d803120844628c23834ccc4c34134c405b8e07570133573f432a525035d5ff2eb13936e030a69eac89b81435d9efde985972c4e0d10fe0512223cd670208927d1ec74f093758b50856ac756254724d578e32189043ca920d09319c702f3767723d7fe63886809973622ddef0438cd86fdc3eaaa0fb7b1ddfb70096492b46643bb09f51fd3c571d15eaa95bc8da337612a0ef9c6d77158e907052b74b0fb54c0f9127ebabefa861374a79592eabcb1e4e3d9962e0966427279871a906b65355
19	default	trajectory-eacedac7-4078-b237-e250-6204fa577cd4	agent-9f5c7170-9a4d-4dc0-8b48-80a57ec445c7	2026-12-25 10:21:42.712305+00	2026-12-31 08:58:40.076509+00	1	\\x22ee063c0114558a594cd96558f51908	completed	success	{get_weather}	{fake-model}	\N	\N	\N	6705209000	2	2100	40	{}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	Weather in Paris? [s:tool]	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:40.081506+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\xa29f358baa036a36000003e800000014419b8c2fd80000007ff800000000000000a29f358baa036a360000044c0000001441902623a40000007ff800000000000000	\\xbec013cb8fb86fe241f7145c1a800000000000000000000001	\\x28b52ffd60dd09352000aa40300b25204ba30791c3f30cfb73de13d548b7f14be785fbd6124832683cf045b7d2428c0221007122a600a700a50014e284e0ea8b6f4770de157c700cdd5ea7b9a2ad75881373fcf3d2e7443eeb753ca96daf4e44df7262e8ef3282e863c7f67ebfe5a4943228a62866716ca73369fcae17b6a530ab150c703a274ea0a8842da6c09a5bcca9754061085bc8c21463c70ec577bef65b6638ee6fd8ef1027c4c1b195943e275eca1543f3f4ebc48224124a23cf7b1af2d44b20503d45617a41e6adec184667deca69399e34daea0c9c867cf12c3302b1a747941d57879101ad91f3d6ef02af9c1c336b6f612a019bd54024015f833409d69067f10661942761cf5b48e46f1907c776d6fb9c1a084ea8f46d5c38d5a3aced0e9d512bfc6f22d6ffe6d46038b62f56e852f6f3061fc328fd34c516a5306712966818d598d7d05f3b8c8ebfae1f5d5a15d5ed85d1566730e9e324e59d8e2badd539a926fbe97352ed2fe5a4d4628eed7405f49dbfd18c962ed8b147098f60c415f4c30e033c69fc37ef9338d1d6d3ed3d43638b2365bf8282e78b773874bc0ff8d96fa3b59d1a11d46f1d8a48831192d277f67000b0b1768163c60301bbc4dfc09f1987e7eaf6b26397b42a66fc77fb6e7d3be9f3ca8e133e4a87f1b11f41fedfce4faf1d71e2191b62c7b0bd2e9e133fe53120d523e90b76fcd315cd89ad94fd1c49e937c58c9c947fac086d81edd5f1c5ebc74931b554a292a6286b35ad615853606e278dac574e1c8d0682a1db7b787584c34a4a0f1cf6e3011d4e3fa4434ae098d7001f1c3705e5d8df74181f6bfdbd6b1d3b44df5fca09d1e0ec23c0d1acc3c6e3052c266192846116a6510a5b0543a2248ca20a06b89441594953dd1444199e06510c362459ac116561edc1a5d3f4ff5811bc3a9c100de8b5fa3323a7b6b0b6248a61dd9a802d96305530246e653f8e8dedf21d29c0d12c49e9b30637f8800f0ec707091f1f1f30d8b1fde9d055d4e6d493192e0571a81199520611c30c052312c84cd234064042a288989d071240a0991a4621c808218c0944289040269048020a16958a0da49324a8936de00208c6808da728d83630423e0537666f52d172cdfc493171b8ca4aadcd40f8961fb4d432f705af20b64e9798fd5aa364fc63fb9b0edd949685f2ec8e5314c86c6090a61efec47f47a2b76192a801fb093c12a0e014845c001fff8ca6be831070d902f63c2ad9443ae0f8aacb2b7b6b2b505c3826f68d4e0bfd32483d9bf0437546cf1b21aa2f7e913d9526341149b8b7100a0b66498071b3fd90c8c0b446896ba001da51fa0eb328bc9ad69752ca910fa060c75dc08095509b4e2e2875f000f467dd4369682ce3212e97de671e85f4c17771c070654b2c20585acc8654890380ea53a19d4821c3f43fef906243a7dceae22a09877b8b5ea717101d0c8aab
18	default	trajectory-8eaaa42c-e53d-bf8c-a730-86c3cadcbd20	agent-94a668a5-3992-4cae-9747-dee26fe93e4b	2026-12-25 10:28:43.919743+00	2026-12-31 08:58:40.095393+00	1	\\x42636eec83d6a32e77719f007aaec26d	completed	success	{delete_file}	{fake-model}	\N	\N	\N	7746310000	2	2100	40	{}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	Delete old.txt [s:approve]	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:40.099518+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\xa29f358baa036a36000003e800000014419484062c0000007ff800000000000000a29f358baa036a360000044c0000001441904d46940000007ff800000000000000	\\x5f0176255f372c9a41f8152613800000000000000000000001	\\x28b52ffd600e0aad21003a44b40b243049a307818c6d306c2f0b961d03e936bee8cd5552d4610001be68bb1f1e961614141415ae00ae00ae00fe24f8032737d00c7ba40ea3037b2399c5df1b8f5cf038babd4bf383b6d61d46ebf1cf4be1f2f8acf7f1a4b6bd2e0f7dcb88a3bf378f43213fb6f7fb2d23a59432986b08f2d8ce6552f95d6f3c9473ce601c713a232ec01aa2188a81b597aca70c02c74acb486ea9c58fdd91bf7cedb7ac78dcdfb1df1d468782c7b6a1f419715418f3c31d2a4190049d412464292dadc421291eabf58a2acd5bf97194cbbc9591f1785269ab232ced78025a56044cc2d2e36f15f57e824adfcac4525d36b57da1f3e903468b033b44842d4110ab97a7a3792777d7124c0c26310454aeb995e6adf3d665ca25fa9df22785ac786cfd2f42d6ff66b4503cb650d6e84dd3d0dd52628278744b59ca48fc4030c6543b0e96b816e362c46a45048c0d1974896248c384414476385cadbb3d897271d8f59f4beb41757ba3b4d51126858c9ae6cec795d6ea8c546bfae93352ed2f65a494b11edbe906e82f7f9f292d4df0e36fdd91cf888db4e08323d0fa3cfd6c41e111bc2136b400801fe247e0cf8a82e7eaf6f2636f683d98f2df2dbcf5eda4d02b3f4ef0b2f12819fb8fe3ffbdfcf4da0f239eb21d7e1cdb6be219b1eba6a4ea4fe3097efcd30f9a11dba669b834947e3b989291f29735a1b9d85e174fc0868cd452067386d2944b96821c4a195a733be963bd3262d9d31fca8fab478940ebb3bcf57bc02ba3c7cc38a5204637ecf674184a2724615a6ac44892230683088bc581a3db5bf0ea0905db504aa0605f16a2c7e985c6231550987700173c4e0ceab1c3e95132d63a84d73e7687c24333245e2614a227ac9c3280a134a5212c71ca601cea3892e81843606ca93b22526490961886b5641ccd7564079afe2f6b82d785d16111bd5667a644966bae39841dec3034450165300ee6b66966b132c686d25f0b5eb0011b141e1b1828f8b1fde9ce3da8cda8272b1ee249e5c37919c410b198a2acc894c32d4dd3901505eff0b3df4a6b1b2d1ea7037ba8112552081944338188049124497350022164c6ac3c12c8f4340a525029a1514484848291a0a049413d8a0d0694042f50c279b5df53b49a4b24926416b4bc37a9ee9308f50ac91832221b70b147bd21951581642785f0293d461095e2a2ec91f12402bcd726484a7ea0f883761cc863d48ab1b200adcc1d53015e4b5a57fa84a71b34e1bb7f6fc381100a3b3bfd1f8a74ac01d760f8d3b8f3ba8a5401be1cc84e32fa121d036a214f2e7299d750e23d2f692a4a76b49b8dfd16dc5e3982413003f31a70ee36f97faac59176245d0c14fe8440e4bef5c76a7eb542894cef0cd2302fedc61e152688a39b7f74a3ac122f4db0e165924976964cfe42038bbc4d2001656716736997236a96315a21fe012c3f1849f5a5aa557c30af6a091c8404e26c61d58400a082d4931ec16e18969f8d4444e8f6ac904d2561a55a94913fb983d94d15
20	default	trajectory-9e7407d6-9407-9dcd-9131-2f420e13f9c6	agent-local-c6833cb5-9cd4-45fd-a66d-3e9c207e6c5a	2026-12-25 10:23:56.828+00	2026-12-31 08:58:40.287408+00	1	\\xe9518c30fd9c5975e861116f5de1b71d	completed	success	{Bash}	{fake-model}	\N	local-conv-2	\N	752000000	2	2100	40	{477472406981003679,-4654290759692673403}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	Print hello [s:bash]	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:40.292966+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\xa29f358baa036a36000003e8000000144193c9eb000000007ff800000000000000a29f358baa036a360000044c0000001441916791000000007ff800000000000000	\\xb0f256480f5914ff7ff8000000000000000000000000000001	\\x28b52ffd602b0b252200ba414c0b26104ba6ea869f33c8e8e002086d409650c34a6650418b5054c5149efb76f21e2851000000e02ea700a900a7006f67ea41238ef08295ce6f4e5f882fea0ef8a1fd71ada286155b2b4f5f4a7bcb6aba886249ab7639eb328da8d9f5eb8f9b23354df7f65af576fd624af3b45719c9097b69f518d4149e27f9eb0a18639002159ca62d4a634982464194047114a6bc9d27d851d3ed7a46fbf6be6d9ebe1087f61ae7ecaf3b52d22c10bf874909e63897d8e72449c28d9448248ab420fca643b69be3db1f8c6445bf92763961a59c10edc40b57cf08095ba00432141c03c398c45b1a69dfa320919a5cefc29dab9c5465fa758e09d84b4dd321702553f3ed941f4c98948aba72c580e957fb19c88114e87198615194c462601cdaaba4557f35107f406757b88828c34897a329a95570570948bbf7abc168af0ed2c731ae63fa85783062b7b4a96a5205e55a7d5d4112e474485c372be50439dd578c956ca79352fe624cdc9efdc598aee6176389d25e252f981d754549f8f5860e46ca0107eee0e9682ed072bbc25a17b1a89b68f570cc187971b484f4c06a18a869bbf204fbeb09f2f6ba514bae5f88d538800088c70f463e08a0fc249c982201ded6db01f71987fec45d1fd4b7739c54216137bb8a7695d3317dfb8386911f946a5313776fd492e9525f9770a7b7bf65bae8af6fe31c7e98e20cbc20cf71167952c320cc7306a449b865811ca4bd252bf6eb35c675519cb31985845f8c1bd2068cf39669c40bb7ee8b292c8d06e28f6b7530e506478d7326386ac3e3f1937c447ed3c0212b043fb44305d6ce4ef28352adec5c55db799a0ed1208f5b424a1d4d2079585378162769208599718b02490e4b2e01b1b3240fb31a92bb216dc034fa4234b8a2ddfe985296247c20a6a290c3141e06595ce34a518532ced94be38d23c8099b82d4557e4738d611e6c2f1118e768427779aa63b02e3edb5254f9582eed7ca33daba9cb09daca4a73124206819882d518ceb0a0b1c2f02808fa871995244191119119160445298c650022164a6cc3c122893a112344a11639448483832818452524a0a0ac5063c964404b214f21564a88d8613b661881451eda066803b03b9a650745496b564a3802c546a357254f352b5522e9b1211a59ac0938fdc5d7403f7089c00931481f9d07276979b5e30e6ebb19838480723c248f41ee01bbd42317017e5a06660d16fb1853b6d8d1ab96bbd2d0a771ae0baec05c1007f028d338d702e96182e0b57652b45b923e6d97b342a9e4a1ace930d643836f78f430388f206621d915a33802084471fc0eaeb3fd29b392259c80b094b2826a2d898104853a0c3e28c4013c68db6c4bd85d91a59c639470947d3b1a48506e10a794e6cce468b8506b16e5b6b78918e0daca9d5864eb5740328ad3f823b0ed6386a37a7d720c0ce4bbca632046ed5f2682e4a70bdb09bc8a38227b7ae0cf72ee761c84913b4a71e749d43c9807e95af2cc8a0f63a9b8a88b3b754c7a810c851e5499942f8b83bc2aeaf0a
22	default	trajectory-b8260cf7-25d5-deb6-f832-dd098154d7f7	unknown	2026-12-31 08:58:40.116476+00	2026-12-31 08:58:40.434143+00	1	\N	completed	success	{}	{}	hours	\N	\N	\N	1	\N	\N	{}	{refund}	{}	0.30000000000000004	\N	0.30000000000000004	0.9	0.75	The refund went through.	done	\N	Is the shop open?	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:40.245153+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x0000000000000000ffffffffffffffff7ff80000000000007ff800000000000000	\\x	\\x28b52ffd60be03ed1000f6635f20504dda06273143a28d26d751105b4c886c5f0f11aeb29287453c7cb3aaaa460553005300530008325fe96c9ad0f2dc762e95f18b166d3e73ea7db6289aee1cb7c6664e94ba1ab729953fc358cb735756a35e6c3ec6396c54d857ce2c14e798a9f6991b004094dd39b550b63d33702e75f11e02a1f224f131028a739cdbfa4c637147901bd23cc5395e10793786b5dd78a6c138c7696d5f51670cd3d5424fb87de6789b26776e69bac89e9b5abc87484dabbb67d8daddf40edaa8db926b7551d69dfb32d128db5ea93a3744f08c70c75c4bbc8fa1e8db73bb7367ba48aeeef399eb8412bf7313bdd8d56ae05e947723639810536dd4f9c5e5cce542e5ce29fc26dd7904915cefb5110abfe849c2744e5df87bb5207417d4fcf6f06557aa30028dc6e2725b1fdceb5057f9835d69c2914de114e70a0c0204ce3de5d56a607e4a8dcf5dd1b4689c19369ccb77af8df8a289d5e6959c59b425082830081038925e8d388cc4e283adce854e6c5ecc681a3700d0b883fca2c7a2091f4ffa083d202042024d9d79228473d79b1fc230e9ab7475e7e2a8610a12eeeb6a67b7e8c819d70a52887c50b5817da560fa28a2ca99b85d1d12998901adc8c0d5e760a436e2390bfd185226f14958ecaa0f0b06d076650fc1ed0ea50902a9e700e2915fd30cf27008d1df1d9cd170a6dcaa6d401599f4b143e312082ec330f909cdec34ea07261b793bd60b3246ceea21b31aedcec7596d2859fc8c844b73a833
23	default	trajectory-d9936db6-b4f3-4a4c-0361-631b1eedcd6e	unknown	2026-12-31 08:58:40.116828+00	2026-12-31 08:58:40.434143+00	1	\N	completed	success	{}	{qwen3}	hours	\N	ann	\N	1	\N	\N	{}	{refund}	{}	\N	\N	\N	0.9	0.25	The refund went through.	done	\N	Is the shop open?	The agent refunded a parcel.	{"Photograph the packaging first."}	\N	done	\N	2026-12-31 08:58:40.217934+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x492767d99d6e2495ffffffffffffffff7ff80000000000007ff800000000000000	\\x	\\x28b52ffd60e9032d120016266721304fe20640d06db74cd9e3b31f21d62c013e809bc2486e3e399d0cecaba1a0000c610059005900c869331a54ef33b768c283fc3a9bb9a1a6ab739f52ed68187bede097d5a8379b1172303b55f617348c8883cc541b0d36544a84a783c0a1901a0603020ae95009062a152ca4848643a101d0ab6e5978502dd4dea21938d874f19e02e572253142028fe487b4b97cbc5f636d77a289400e725adb5fd419cbf4550b3de5361ae47daae041f7741f68b0b5dcf3538bf7144dd3eaee59b6763fbd8436eae7dababb680616b4574ce095aaf343047f24f3976e4f13726ffb0e36e5fc068d9088c63d3f3c78a6fb68abfb8c063ba5c5f1e0452f76b51cdc6e797732960931d546ddbee9d0605bb9e041955fa5bbfd918fb6de6b2b547ed19594e9dcd4f1f76a51e83ad4fc37f14573905de9028938c86d5fa38930f001910803dbbe4eb857a2aeda1376a50e497b101871f0202140e0e053bb5a0ee6a7f4f8e0174d8cc899a5e3607bf7da8a2fba586d5e0a1ac65b82800382008144e9d58ac4b04b65ffd02d9b17739a080e004490a1dd69e254e1e44a27dc80c7605b3c41202042e20ce5792bc4b96acdff34cc3955caba7372d6f004099feb5a6db3289133aa15a410f1a06a03116fc1f4514c993341bb3e24927303709181aece71496dd47f16fa1a2215f15458ecbacf8d06d0ecca0d41ce1d6a1b02d5c7010302648d6fd3b6cc005b4617667b74033b4f4b7b8731b7dae6729d1d5b1c0482d9324c7e42b33b8df8f1f145db06ec6b427ff8eb3b4667f59c5949fbc771e63694187e66c2e939f819
26	default	trajectory-6bb7c3eb-999d-449b-869d-28e7e699fe0b	queued	2026-12-31 08:58:40.459933+00	2026-12-31 08:58:40.459933+00	1	\N	\N	\N	{}	{}	\N	\N	\N	\N	\N	\N	\N	{}	{}	{}	\N	\N	\N	\N	\N	\N	done	\N	Keep the judge waiting.	Request: Keep the judge waiting.	{}	\N	pending	The judge answered 503: Busy. It is asked again.	\N	{}	\N	\N	\N	\N	\N	\\x	\\x	\\x28b52ffd20221101007b227461736b223a224b65657020746865206a756467652077616974696e672e227d
\.


--
-- Name: judge_calls_ticket_seq; Type: SEQUENCE SET; Schema: otel_traj; Owner: -
--

SELECT pg_catalog.setval('otel_traj.judge_calls_ticket_seq', 26, true);


--
-- Name: staged_arrival_seq; Type: SEQUENCE SET; Schema: otel_traj; Owner: -
--

SELECT pg_catalog.setval('otel_traj.staged_arrival_seq', 44, true);


--
-- Name: trajectories_key_seq; Type: SEQUENCE SET; Schema: otel_traj; Owner: -
--

SELECT pg_catalog.setval('otel_traj.trajectories_key_seq', 27, true);


--
-- Name: api_keys api_keys_hash_key; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.api_keys
    ADD CONSTRAINT api_keys_hash_key UNIQUE (hash);


--
-- Name: api_keys api_keys_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY (id);


--
-- Name: embedding_models embedding_models_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.embedding_models
    ADD CONSTRAINT embedding_models_pkey PRIMARY KEY (model);


--
-- Name: embeddings embeddings_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.embeddings
    ADD CONSTRAINT embeddings_pkey PRIMARY KEY (trajectory_key, model);


--
-- Name: join_keys join_keys_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.join_keys
    ADD CONSTRAINT join_keys_pkey PRIMARY KEY (organization_id, trace_id, key);


--
-- Name: judge_calls judge_calls_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.judge_calls
    ADD CONSTRAINT judge_calls_pkey PRIMARY KEY (ticket);


--
-- Name: judge_queue judge_queue_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.judge_queue
    ADD CONSTRAINT judge_queue_pkey PRIMARY KEY (trajectory_key);


--
-- Name: judge_usage judge_usage_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.judge_usage
    ADD CONSTRAINT judge_usage_pkey PRIMARY KEY (day);


--
-- Name: ledger ledger_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (organization_id, id);


--
-- Name: migrations migrations_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);


--
-- Name: processing_queue processing_queue_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.processing_queue
    ADD CONSTRAINT processing_queue_pkey PRIMARY KEY (trajectory_key);


--
-- Name: reembedding_queue reembedding_queue_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.reembedding_queue
    ADD CONSTRAINT reembedding_queue_pkey PRIMARY KEY (model, trajectory_key);


--
-- Name: search_words search_words_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.search_words
    ADD CONSTRAINT search_words_pkey PRIMARY KEY (trajectory_key);


--
-- Name: staged staged_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.staged
    ADD CONSTRAINT staged_pkey PRIMARY KEY (organization_id, trace_id, arrival);


--
-- Name: traces traces_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.traces
    ADD CONSTRAINT traces_pkey PRIMARY KEY (organization_id, trace_id);


--
-- Name: trajectories trajectories_have_data; Type: CHECK CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE otel_traj.trajectories
    ADD CONSTRAINT trajectories_have_data CHECK (((data IS NOT NULL) OR (packed_data IS NOT NULL))) NOT VALID;


--
-- Name: trajectories trajectories_organization_id_id_key; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.trajectories
    ADD CONSTRAINT trajectories_organization_id_id_key UNIQUE (organization_id, id);


--
-- Name: trajectories trajectories_pkey; Type: CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.trajectories
    ADD CONSTRAINT trajectories_pkey PRIMARY KEY (key);


--
-- Name: embeddings_blend_eea30052a8957618; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX embeddings_blend_eea30052a8957618 ON otel_traj.embeddings USING hnsw ((((public.l2_normalize(COALESCE(task, summary)) OPERATOR(public.+) public.l2_normalize(summary)))::public.halfvec(8)) public.halfvec_cosine_ops) WHERE (model = 'tiny:8'::text);


--
-- Name: join_keys_key; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX join_keys_key ON otel_traj.join_keys USING btree (organization_id, key);


--
-- Name: judge_queue_due; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX judge_queue_due ON otel_traj.judge_queue USING btree (due_at);


--
-- Name: ledger_successor; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX ledger_successor ON otel_traj.ledger USING btree (organization_id, successor_id) WHERE (successor_id IS NOT NULL);


--
-- Name: processing_queue_due; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX processing_queue_due ON otel_traj.processing_queue USING btree (due_at);


--
-- Name: search_words_words; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX search_words_words ON otel_traj.search_words USING gin (words) WITH (gin_pending_list_limit='128');


--
-- Name: traces_due; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX traces_due ON otel_traj.traces USING btree (due_at) WHERE (due_at IS NOT NULL);


--
-- Name: traces_expiry; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX traces_expiry ON otel_traj.traces USING btree (expires_at) WHERE (expires_at IS NOT NULL);


--
-- Name: traces_set_aside; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX traces_set_aside ON otel_traj.traces USING btree (organization_id) WHERE (error IS NOT NULL);


--
-- Name: traces_trajectories; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX traces_trajectories ON otel_traj.traces USING gin (trajectory_ids) WITH (gin_pending_list_limit='256') WHERE (expires_at IS NOT NULL);


--
-- Name: trajectories_agent; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_agent ON otel_traj.trajectories USING btree (organization_id, agent_id, created_at);


--
-- Name: trajectories_conversation; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_conversation ON otel_traj.trajectories USING btree (organization_id, conversation_id) WHERE (conversation_id IS NOT NULL);


--
-- Name: trajectories_group; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_group ON otel_traj.trajectories USING btree (organization_id, group_id) WHERE (group_id IS NOT NULL);


--
-- Name: trajectories_labels; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_labels ON otel_traj.trajectories USING gin (tags, tools, models) WITH (gin_pending_list_limit='128');


--
-- Name: trajectories_newest; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_newest ON otel_traj.trajectories USING btree (organization_id, created_at, id);


--
-- Name: trajectories_responses; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_responses ON otel_traj.trajectories USING gin (responses) WITH (gin_pending_list_limit='512');


--
-- Name: trajectories_score; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_score ON otel_traj.trajectories USING btree (outcome_score) WHERE (outcome_score IS NOT NULL);


--
-- Name: trajectories_unprocessed_words; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_unprocessed_words ON otel_traj.trajectories USING gin (otel_traj.words("left"(task, 500))) WITH (gin_pending_list_limit='256') WHERE ((processing_state <> 'done'::text) AND (status IS DISTINCT FROM 'running'::text));


--
-- Name: trajectories_unusual_outcome; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_unusual_outcome ON otel_traj.trajectories USING btree (outcome) WHERE (outcome <> 'success'::text);


--
-- Name: trajectories_unusual_status; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_unusual_status ON otel_traj.trajectories USING btree (status) WHERE (status <> 'completed'::text);


--
-- Name: trajectories_user; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_user ON otel_traj.trajectories USING btree (organization_id, user_id) WHERE (user_id IS NOT NULL);


--
-- Name: trajectories forget_judgement; Type: TRIGGER; Schema: otel_traj; Owner: -
--

CREATE TRIGGER forget_judgement BEFORE UPDATE OF revision ON otel_traj.trajectories FOR EACH ROW WHEN (((new.revision <> old.revision) AND (num_nonnulls(old.judge_state, old.judge_score, old.rank_score, old.judged_at) > 0))) EXECUTE FUNCTION otel_traj.forget_judgement();


--
-- Name: embeddings embeddings_trajectory_key_fkey; Type: FK CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.embeddings
    ADD CONSTRAINT embeddings_trajectory_key_fkey FOREIGN KEY (trajectory_key) REFERENCES otel_traj.trajectories(key) ON DELETE CASCADE;


--
-- Name: judge_queue judge_queue_trajectory_key_fkey; Type: FK CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.judge_queue
    ADD CONSTRAINT judge_queue_trajectory_key_fkey FOREIGN KEY (trajectory_key) REFERENCES otel_traj.trajectories(key) ON DELETE CASCADE;


--
-- Name: processing_queue processing_queue_trajectory_key_fkey; Type: FK CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.processing_queue
    ADD CONSTRAINT processing_queue_trajectory_key_fkey FOREIGN KEY (trajectory_key) REFERENCES otel_traj.trajectories(key) ON DELETE CASCADE;


--
-- Name: search_words search_words_trajectory_key_fkey; Type: FK CONSTRAINT; Schema: otel_traj; Owner: -
--

ALTER TABLE ONLY otel_traj.search_words
    ADD CONSTRAINT search_words_trajectory_key_fkey FOREIGN KEY (trajectory_key) REFERENCES otel_traj.trajectories(key) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--

\unrestrict fixture

