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
    error text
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
    data json NOT NULL,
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
    CONSTRAINT trajectories_direct_score_check CHECK (((direct_score >= (0)::double precision) AND (direct_score <= (1)::double precision))),
    CONSTRAINT trajectories_judge_score_check CHECK (((judge_score >= (0)::double precision) AND (judge_score <= (1)::double precision))),
    CONSTRAINT trajectories_rank_score_check CHECK (((rank_score >= (0)::double precision) AND (rank_score <= (1)::double precision))),
    CONSTRAINT trajectories_reward_score_check CHECK (((reward_score >= (0)::double precision) AND (reward_score <= (1)::double precision)))
);
ALTER TABLE ONLY otel_traj.trajectories ALTER COLUMN model_calls SET STORAGE MAIN;
ALTER TABLE ONLY otel_traj.trajectories ALTER COLUMN tool_calls SET STORAGE MAIN;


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
-- Data for Name: embedding_models; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.embedding_models (model, used_at, backlog_queued) FROM stdin;
tiny:8	2026-12-25 14:42:04.188333+00	t
\.


--
-- Data for Name: embeddings; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.embeddings (trajectory_key, model, task, summary) FROM stdin;
1	tiny:8	[0.05923462,-0.105529785,-0.23132324,-0.4519043,-0.3503418,0.13769531,0.19116211,-0.74121094]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
2	tiny:8	[-0.2788086,0.044708252,0.34375,-0.31933594,0.26416016,-0.02508545,0.45166016,-0.65234375]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
3	tiny:8	[0.4753418,-0.5151367,-0.37475586,0.13513184,-0.29711914,-0.36254883,-0.004322052,0.3605957]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
4	tiny:8	[-0.23254395,0.2512207,-0.40722656,-0.17163086,0.056121826,-0.2939453,0.18078613,-0.7519531]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
7	tiny:8	[-0.4506836,-0.07763672,0.2286377,-0.4892578,0.15002441,-0.09527588,0.38891602,0.5625]	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
9	tiny:8	\N	[-0.28149414,0.12976074,-0.21459961,-0.029266357,0.42993164,0.06488037,0.5576172,0.59765625]
\.


--
-- Data for Name: join_keys; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.join_keys (organization_id, trace_id, key) FROM stdin;
default	922766581e27a1c08a6a63ec24ede6a5	3dcc8d627d3897c0017456303ed93bf9
default	34b9b5df9e7769b10f4205b4907a70c4	<855db8843503b5f8ed78b50427014dde@5966666
default	34b9b5df9e7769b10f4205b4907a70c4	3dcc8d627d3897c0017456303ed93bf9
default	34b9b5df9e7769b10f4205b4907a70c4	<3ed8fffa90f5cb338d637ea1effbc2b7@5966666
default	34b9b5df9e7769b10f4205b4907a70c4	<3ed8fffa90f5cb338d637ea1effbc2b7@5966665
default	34b9b5df9e7769b10f4205b4907a70c4	<855db8843503b5f8ed78b50427014dde@5966665
default	34b9b5df9e7769b10f4205b4907a70c4	4b90dbfa1bf3823a324926a24d952aac@895000015
default	34b9b5df9e7769b10f4205b4907a70c4	<499d1cc6dcd269a8c9d0312ddb90888d@5966666
default	34b9b5df9e7769b10f4205b4907a70c4	4b90dbfa1bf3823a324926a24d952aac@895000014
default	34b9b5df9e7769b10f4205b4907a70c4	<499d1cc6dcd269a8c9d0312ddb90888d@5966665
default	7731af10506bf2efc6f877186d76b07f	3dcc8d627d3897c0017456303ed93bf9
default	ab2cd31ee315128862c33a4fb774eb53	<8c85f626981bd04767b6b89d54aa01d5@5966666
default	ab2cd31ee315128862c33a4fb774eb53	43564b2b147696b8d77fe8ff0c8de754@895000027
default	ab2cd31ee315128862c33a4fb774eb53	<8c85f626981bd04767b6b89d54aa01d5@5966665
default	ab2cd31ee315128862c33a4fb774eb53	<239840953f3c3368f0d3c4837c4ecb7d@5966665
default	ab2cd31ee315128862c33a4fb774eb53	<239840953f3c3368f0d3c4837c4ecb7d@5966666
default	ab2cd31ee315128862c33a4fb774eb53	43564b2b147696b8d77fe8ff0c8de754@895000028
default	ab2cd31ee315128862c33a4fb774eb53	<902cc48fe769392300bc31f7d731fe67@5966666
default	ab2cd31ee315128862c33a4fb774eb53	<902cc48fe769392300bc31f7d731fe67@5966665
default	98289fcd59a54a7bb1fee08f57124243	>1f8faf34e5396a81845f0ae18b661770@5966666
default	98289fcd59a54a7bb1fee08f57124243	1d98b27f03f8ede5b56bb7e8d7e95870@895000025
default	98289fcd59a54a7bb1fee08f57124243	>0559207f648ec3288c4ad10b37ce9d7c@5966666
default	98289fcd59a54a7bb1fee08f57124243	1d98b27f03f8ede5b56bb7e8d7e95870@895000024
default	b2715945795e8229451abd81f1d69ed7	<1f8faf34e5396a81845f0ae18b661770@5966665
default	b2715945795e8229451abd81f1d69ed7	<eb19788c2a025dc98536e7e88c6f3879@5966666
default	b2715945795e8229451abd81f1d69ed7	<1f8faf34e5396a81845f0ae18b661770@5966666
default	b2715945795e8229451abd81f1d69ed7	4194d4ffac555720e989fa21bcbb38b8@895000026
default	b2715945795e8229451abd81f1d69ed7	<3b54af6a0996a1fe7c9e0036fc95be38@5966665
default	b2715945795e8229451abd81f1d69ed7	<3b54af6a0996a1fe7c9e0036fc95be38@5966666
default	b2715945795e8229451abd81f1d69ed7	>08c5eb38a29616f218de6715a5b62206@5966666
default	b2715945795e8229451abd81f1d69ed7	4194d4ffac555720e989fa21bcbb38b8@895000025
default	b2715945795e8229451abd81f1d69ed7	>06ce513c374ef9d4ffe7a69cea2077b6@5966666
default	b2715945795e8229451abd81f1d69ed7	<eb19788c2a025dc98536e7e88c6f3879@5966665
default	ae658f33fe3b890b93f448b3a5aa3c82	<c687d1ddb9e741598d513882c040da86@5966665
default	ae658f33fe3b890b93f448b3a5aa3c82	<cc207080d11cc8889d8fd798459e3ec1@5966665
default	ae658f33fe3b890b93f448b3a5aa3c82	<06ce513c374ef9d4ffe7a69cea2077b6@5966665
default	ae658f33fe3b890b93f448b3a5aa3c82	<06ce513c374ef9d4ffe7a69cea2077b6@5966666
default	ae658f33fe3b890b93f448b3a5aa3c82	<c687d1ddb9e741598d513882c040da86@5966666
default	ae658f33fe3b890b93f448b3a5aa3c82	8d5b5de2b9162d9a24f580c632c84ee6@895000026
default	ae658f33fe3b890b93f448b3a5aa3c82	<cc207080d11cc8889d8fd798459e3ec1@5966666
default	ae658f33fe3b890b93f448b3a5aa3c82	>8c85f626981bd04767b6b89d54aa01d5@5966666
default	ae658f33fe3b890b93f448b3a5aa3c82	>d1c1381572648c67a05f62a8bd047cb1@5966666
default	ae658f33fe3b890b93f448b3a5aa3c82	8d5b5de2b9162d9a24f580c632c84ee6@895000027
default	f341e07a83f73f16dbf4a8b2b0c4312e	deda63298e0d21ee62ab0b40c68b375e@895000042
default	f341e07a83f73f16dbf4a8b2b0c4312e	>defbda76d5b685a03a2c24036f2a700d@5966666
default	f341e07a83f73f16dbf4a8b2b0c4312e	>89632f48da62ed6cd8fd363fb03ab750@5966666
default	f341e07a83f73f16dbf4a8b2b0c4312e	deda63298e0d21ee62ab0b40c68b375e@895000043
default	f3aed0b6c7ac1491def88334e647cb90	37805ea39bd77187008899d74ada76f8@895000043
default	f3aed0b6c7ac1491def88334e647cb90	<d79e1c2477b8d42db79e3f25eab2eb08@5966666
default	f3aed0b6c7ac1491def88334e647cb90	<749c6e7a57b79a02eb1992ecac5300db@5966665
default	f3aed0b6c7ac1491def88334e647cb90	>b00134a4292b5ae1f59015100692c23e@5966666
default	f3aed0b6c7ac1491def88334e647cb90	<749c6e7a57b79a02eb1992ecac5300db@5966666
default	f3aed0b6c7ac1491def88334e647cb90	<d79e1c2477b8d42db79e3f25eab2eb08@5966665
default	f3aed0b6c7ac1491def88334e647cb90	<defbda76d5b685a03a2c24036f2a700d@5966666
default	f3aed0b6c7ac1491def88334e647cb90	<defbda76d5b685a03a2c24036f2a700d@5966665
default	f3aed0b6c7ac1491def88334e647cb90	37805ea39bd77187008899d74ada76f8@895000044
default	f3aed0b6c7ac1491def88334e647cb90	>3d03a68acf4aa01fdc2d5cc810ffc17f@5966666
default	7b45145c1a81682c64e50cad66237a05	<bd16cddd2883bf700e1b838c308c37c8@5966666
default	7b45145c1a81682c64e50cad66237a05	<f97cf3b5521e88e021eea98b885487f4@5966665
default	7b45145c1a81682c64e50cad66237a05	7c6cceb187dc45d8dd87626788567c1d@895000044
default	7b45145c1a81682c64e50cad66237a05	<3d03a68acf4aa01fdc2d5cc810ffc17f@5966666
default	7b45145c1a81682c64e50cad66237a05	7c6cceb187dc45d8dd87626788567c1d@895000045
default	7b45145c1a81682c64e50cad66237a05	<bd16cddd2883bf700e1b838c308c37c8@5966665
default	7b45145c1a81682c64e50cad66237a05	<3d03a68acf4aa01fdc2d5cc810ffc17f@5966665
default	7b45145c1a81682c64e50cad66237a05	<f97cf3b5521e88e021eea98b885487f4@5966666
default	7b45145c1a81682c64e50cad66237a05	>c7c986fc189260a1f18320cb5716a854@5966666
default	7b45145c1a81682c64e50cad66237a05	>c29f5573f98d50cbe98e0e7fa8ac488a@5966666
default	3571810afc132d0d113db17d30cbc97e	<14cb03c5218e5da190eba7f50cee82d9@5966666
default	3571810afc132d0d113db17d30cbc97e	<0de3d468d62856e9bf43d516d04641b0@5966666
default	3571810afc132d0d113db17d30cbc97e	<0de3d468d62856e9bf43d516d04641b0@5966665
default	3571810afc132d0d113db17d30cbc97e	<c7c986fc189260a1f18320cb5716a854@5966665
default	3571810afc132d0d113db17d30cbc97e	<14cb03c5218e5da190eba7f50cee82d9@5966665
default	3571810afc132d0d113db17d30cbc97e	30b61e0c5bba1dcb20fd5d6194cd0e51@895000045
default	3571810afc132d0d113db17d30cbc97e	<c7c986fc189260a1f18320cb5716a854@5966666
default	3571810afc132d0d113db17d30cbc97e	30b61e0c5bba1dcb20fd5d6194cd0e51@895000046
default	9118bb16000f49c81a358ca00d75985e	001065a2a314ae6053d04ca471abb6fd
default	f4998d7c4093f6dea268aa872607679e	<681609330645776230d1d5f83fd4c634@5966665
default	f4998d7c4093f6dea268aa872607679e	<af015e6d85938c196eddf259921e93a7@5966665
default	f4998d7c4093f6dea268aa872607679e	<681609330645776230d1d5f83fd4c634@5966666
default	f4998d7c4093f6dea268aa872607679e	<56b09fcfab140474b3d7f14669a9204c@5966666
default	f4998d7c4093f6dea268aa872607679e	<af015e6d85938c196eddf259921e93a7@5966666
default	f4998d7c4093f6dea268aa872607679e	480a7905372dc9db2b52674f73c38a29@895000050
default	f4998d7c4093f6dea268aa872607679e	<56b09fcfab140474b3d7f14669a9204c@5966665
default	f4998d7c4093f6dea268aa872607679e	001065a2a314ae6053d04ca471abb6fd
default	f4998d7c4093f6dea268aa872607679e	480a7905372dc9db2b52674f73c38a29@895000049
default	d953ee261d87cec31f7296ab7961fd93	001065a2a314ae6053d04ca471abb6fd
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
\.


--
-- Data for Name: judge_usage; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.judge_usage (day, tokens) FROM stdin;
2026-12-25	144
\.


--
-- Data for Name: ledger; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.ledger (organization_id, id, run_id, successor_id, frozen, deleted, listed_at, reward, reward_time_ns) FROM stdin;
default	trajectory-5ac9aaea-a97e-537a-9a05-b39517ef7424	128b2f330c5c7fd0a6a3a4506513270f-0ed904759531985e	\N	f	f	\N	0.19	1790000004000000000
default	trajectory-3dcc8d62-7d38-97c0-0174-56303ed93bf9	run-6b4cb2424a23d596	\N	f	f	\N	0.68	1790000030000000000
default	trajectory-daefcfd6-dccd-55e0-4218-50379de4a629	6b0d549b6f03675a1600a35a099950d9-8d116ece1738f7da	\N	f	f	\N	0.25	1798209725921660954
default	trajectory-cdb9f7f5-3030-a95f-e4eb-5f8edfdb037f	cb5c74273f98e2774cbd87ad5c90a959-867347214cdd2056	\N	f	f	\N	\N	\N
default	trajectory-9799598d-6c42-64c2-137d-d2e1b2c8d719	12bd4acefaecbd389be4bcfc49b64a09-eeeacbe226e87556	\N	t	t	2026-09-21 14:14:00+00	\N	\N
default	trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9	98289fcd59a54a7bb1fee08f57124243-9474031b7f26144c	\N	f	f	\N	\N	\N
default	trajectory-5660a721-64da-9843-2b32-e1245cc72286	ab2cd31ee315128862c33a4fb774eb53-05c6af0758d5563e	trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9	f	f	2026-09-21 14:14:13+00	\N	\N
default	trajectory-e9e76c6d-f77a-8a23-a276-2f39bf97dd8e	1df9fd789c6539382b0537e65affb22a-c4aaeac137dc76fc	\N	f	f	\N	\N	\N
default	trajectory-6422e998-dd47-43e2-8040-861b50b8bf58	\N	\N	t	f	\N	\N	\N
\.


--
-- Data for Name: migrations; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.migrations (version, name, applied_at) FROM stdin;
1	0001_trajectories.sql	2026-12-25 14:41:59.608401+00
2	0002_staging.sql	2026-12-25 14:41:59.608401+00
3	0003_search.sql	2026-12-25 14:41:59.608401+00
4	0004_judge.sql	2026-12-25 14:41:59.608401+00
5	0005_reembedding.sql	2026-12-25 14:41:59.608401+00
6	0006_stats.sql	2026-12-25 14:41:59.608401+00
7	0007_imports.sql	2026-12-25 14:41:59.608401+00
\.


--
-- Data for Name: processing_queue; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.processing_queue (trajectory_key, revision, due_at, attempts) FROM stdin;
\.


--
-- Data for Name: reembedding_queue; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.reembedding_queue (model, trajectory_key, due_at) FROM stdin;
\.


--
-- Data for Name: search_words; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.search_words (trajectory_key, words) FROM stdin;
1	'1' '48' 'agent' 'answer' 'come' 'first' 'hour' 'order' 'packag' 'parcel' 'photograph' 'refund' 'request' '雨伞'
2	'2' '30' '52' '645' 'agent' 'answer' 'ask' 'come' 'depot' 'find' 'first' 'follow' 'found' 'hour' 'lookup' 'order' 'packag' 'parcel' 'photograph' 'refund' 'request' 'violin' 'warehous'
3	'10' '3' '584' 'agent' 'answer' 'come' 'depot' 'first' 'hour' 'lookup' 'order' 'packag' 'parcel' 'photograph' 'refund' 'request' 'tent'
4	'4' '83' 'agent' 'cabl' 'depot' 'fail' 'first' 'lookup' 'model' 'order' 'overload' 'packag' 'parcel' 'photograph' 'reel' 'refund' 'request'
7	'2' '38' '6' '70' '718' '896' 'agent' 'answer' 'come' 'depot' 'first' 'hour' 'lamp' 'like' 'lookup' 'order' 'packag' 'parcel' 'photograph' 'refund' 'request'
9	'1' '2' '5' 'agent' 'first' 'note' 'packag' 'parcel' 'photograph' 'post' 'refund' 'z'
\.


--
-- Data for Name: staged; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.staged (organization_id, trace_id, arrival, format, body) FROM stdin;
default	128b2f330c5c7fd0a6a3a4506513270f	1	1	\\x28b52ffd600103bd0d00561b542e70276d0e6e555572955cf00355b07fc4fc5b6475f7fea8da23136b971976057f479a6c7bb4b64e146691a8aaa7044a0049004400509414be6098d54ccd74004dd185a8549154071228406060815a442b96d4d2450ca0cb754dcdf48368257a501be06ebd0b6cdf7de7427fc1b877dc8ef2f97a629b17f8ee0b25fd8261024ed3d7fcf5c450587418d0c1604b642c4ac7a56f7e7d13656947b22406842dd0b2f8267f3d6206e36809024b90773c84c7a0c8f0240f3b8ec8382846bb3b2439fb3cda5f87f03d770f12a114444549f126e4a35a40c7d72c313ff7aeb3ab6c06cb514e5efa75e7346f25b0f4eb70219950fd10cfdd37f12237cb87bf3e25e2911474f980e27e31832d86e6ce314dd34058e39a9676c0dcb7c2a740a4d4afc2a758086b5c53733ee3ce098fca392b77dc8487b458e96a9ab618b326c65641b6d37546e9eb91d6768f92df5267cae633ad012620400262189aea01518a0f7f3adae3732b9b619828b223d40c9b91c13c00e0e408dfbe9301080807e196874d8917634d23271465478bd0832604b81358b6984da20d63c6c3719261749ea96885f802921a3c1c2a5e82c648e10eb120842044af6a9865
default	6b0d549b6f03675a1600a35a099950d9	2	1	\\x28b52ffd60be0d05190066ea7821504bf4e3b2289365f722e4437fb8d8d2001017af35ff45ffdb3da707c799990933700071006b0073c66db6194eee43a3564ee99fac915aa8f07a08162dac210031bab7cd42c96374ef8973fe2ae7a57b97dc5d00945281003b68433a8f681e528a535a385af1874b47d3561cd0f6aa1a4e6303a296287434c1366abfa17f9bedc9e1f721d1eccb7e39dfaa65f4bb836fb31d27dd8744221079d9d44dabd641264220ccead7cb5a1021dde4abb641565a6bec14c4312fcb29cc8270b4402d5120434b3f477fd54a69b10f898472a0acb3a0bd4e4553c7f02cdc318085bbf6e8a266e9a4b41f979ec60628c972fc9c1a1e3f10e7fcc636d8d12cc2223c6cb3feb2193581ba553bd545c85abca0a43d87c0e8b1b61e3707193616ad88910546ac1c67294ea806732fe63f5f2729ad92d35dd3679aefdbecd7e9eb5c00ed724ede74d536cf7b5785a6ab36369c8ce39de2f9fb7cbe6aa7a978d2026d67a0ec55bc706356b32e9fa7ee7dd5728398f55a0963d66b018ee3c458a56aecd3394dd59929bc28452dc58c286d2d8881af216e84690bd18885785e76825b1a33cc25d0bd6581205c2c625969a210c524adff40d94eeb541c4c39a4747833e63bde205112d8582fe8f17b0e42dda2e85e8c55aa5811c6306108214d891c2fad3496500da630441277a881a533864466241009c3a0206da0021111a9b20e124881502ca2200a83180a2148608811108192868811444802b3d206b551048057b13f87d4ad575d3447e840808d94561ca5eb8dc10d5a14cc1eec898004a05132e148981bf1395056b8fcc6fd4f4e66712bc4b1c690b63716f0ec724442203e8b8a4abb3ab144f1596010891c81d61583737d3c6a34bd3d10b7c61d434a0a86e2bb2e628dcc74dacec299af9ea6a3e2300d01555c63e1d8141257c4e27745902565a0ed1a73c8a4340dbababe83f19265a9dbd6ee0c120937a2c5d78a9e6646deab964e20f7b1995b4e5b3a86e560c5e06c879c4c251c9074c4c2033541231df27e4cab3f5a76633f30548fae01ed4743b1bc417194a884e97bfd76ee7942c9cd9c45146f745a17617edb26086bfa56e620c7f8d458007fd882d2c2621bb100ad6ea60a
default	922766581e27a1c08a6a63ec24ede6a5	3	1	\\x28b52ffd60190445100046a2622340699d037163b6b29ba78d03a85e7e13df00ecaaada0995eff7f9f06fc89e1328c310158005b0054000ed33487b510678f2688dbc6bedeb96d678fde74f04622a14ff5540f508ec8518487048f7edc072ffa90d3c191170491e5d4eaa90e20f11415070f9ce95b81fbec4c2df41b09f67edc0fb6eb19dc72419e9d1d8c6f2412014ca4ac5dd6b2146d51348637e38cd75370d1a684c852891e5f110441d6421004411087845d3ea8e3b6bc1ea1ec3a122f0ec320512339fd382e75fd82ac03c348cc8a1825919ce42d25af67b6e18897d55869b6590769c91e162701fd98310de25e4fcd0308dd1b4cffe0d4ed4d49bf581125cd260a2f088373dba473db2007615f9f7edb729272d97b523de1f58d2131b07c90921caf67504b9e081caf771c41c6d1bb686767c63ed91236797d8308cff338379f56ef08296a4aa81f1b6c93bc199d9b4fab032c0e7334a4383a5ae0eceda673db986597427294e6acb5705b1a0584adcf932892d06a211c860f60433da9375dd91f94cb11a260cb6bf554d52be5602f7841e3ec322f2060224234a5073b67954b17c3fdeeb1a05a1a56816707ad0d1246ac29e81346654120494786914f10a46322bbd13b4ca7a1c82b89000f00a4e12a38e760cf425e38116b42d727f61cbf5f9e2d070106b813586a315ba2096306c3f14c8664cb6371c6283688580092e78a78091ae3843bc4821082905ed5a0ca
default	34b9b5df9e7769b10f4205b4907a70c4	4	1	\\x28b52ffd608b02950e00069f5922404b9d03f96e25a2d597cb52a75a36733fee8308916a7e3cf7eda8deae5c966100204d0050005400158cfe2e515c55307aaadd7e733ac2668a190a204caa24974dcb3a6a334d34638aa9d48481549eed72ae034c4a498829c15f7b3368ff5dad86fea279efa81d377abb429b1bf8ef5aadfca2690250f6db2395f045d334e752aee0f42e574a7d987aae0324010aebb554623d50edf6f50b61ef075225b93f58fc9d3baa622248f8766b26ec567f57058c5fbcf6b85447714eed874292818006a20973a8020846919003264772405102210e71ca29df6e6d22a216a4728014f5cd39e796c339e71cb318ef1c9f96b0f9edcaa138c598964431203d144668f1db93c82d70714c0229ee482667400c62599499240562a004d1288ee338483b9ad15cd32ee73461fbe96945eaed51ce7e8fcb50e5636df359ce4d3067b0483156c546ac0bde7b5a3df7edcbc13828c7b558e5dbdfd3ac5341e5db2b9556c11a26226ede88df1e272020428414cb1ea70108120ed45b5eda947fc138b9357089025ea53c3307e1037c09ec5bcc2cd18af1d9604533e8940ca9280f761983a406110b10792e8b77e87846078f428c9b8bc013572dd7cbe291bff153dcee0ca751f5f5b71e278bb22b8c1084f4aa065706
default	7731af10506bf2efc6f877186d76b07f	5	1	\\x28b52ffd60a600dd0500b24c271e7025d601840ec23791620025b2bd05f9ff7f8b9008f05b52cd26d4ff21044aa918a7d4c3c1019bee665c86eb1292009b35e3323855314ea98733623402ad0215486185c200722e73b9be4010609eee18342c8e59a24977dddd45bbbb8bf44967a4a05956c35c8fdae17606d2472f66e6e42a30d7bf5e85bbf171ba8fc7ec39f4145e63cf5b87e87e7a8302c7d6d25c3f90303ebd4938f84092a84a92090047238250e2c6da44496dbb6cc801180da823ad320802071505
default	cb5c74273f98e2774cbd87ad5c90a959	6	1	\\x28b52ffd605b06b51200e6646922404bac037bb91211cb08b30a82419efa407a485798946f640bf8c5ac5833aba2e86e5e0061005d00ec2d7b0d3e6d1180181fbcfb13718c0f3671cebe625abee688f90d2406dd874e039a46dca56bad5511363a0f1aab68832363e92a0ee8725513333d00da883ac616dca977c3f6dd5772e83f24dc5b6ecb09afbed86607befbc649ff9048044d00219fc4575f94e5ad052acf6b88c781496b6c110b84349634a8380b1fedabcb48e10f898462a6e5f820773a29dd86a3667a0082307a4afb184d10e7ece95362b8231ce1e1eedc72173581beab4b5561ce78f75d3cf907a72e67d45056487d0593dfd2469acd77ef2a759d5747001c00cb724abcf4eaae69debab0f4ea719fb930fa2920374fc85797a602460c741979e45eadb51643d65a6b2ded7067d9347dcd5777960351d6b26481c90131a7e5d2275d5d4059ec796072b09620010cc3c458a59ade744a52e5a6e5263cc4212b451453d3039e7dde8c7419a6c191b10a83bb6fc263dec5558c55368185cada6dca62cf42e739f1c118ab54b12a495b0c829c6d0db2b5acb58a610eb5126a6287a2b4c49de52acc6eba4a32ba9201432060a23133363da4262bc8548298638631228f4d94d218d4a13f0ca03197eb571da18810ab4159c41c19463e4140723471ef31de1bb4a6fb306a2680330d179681998361f413fa58a95d60d1d0311d4c21fc8d0cc0cc92a1450ae0eaf21145132e3826b0df620e89a6189f188cd80c38c9e8721e356955f10526cfa5e2256c0c431bc4a01ca327b0cd45d801a738ae816507d9785c17b8cfdb08e734d6f2fa661f0761cba5d024235aaf6a9865
default	12bd4acefaecbd389be4bcfc49b64a09	7	1	\\x28b52ffd60a0068d1200c6a36622304b550702df5b110b64c5e0f29773e7169b461071fa4dffff7fc4c630ebc0c040185a005d0059008f020f68004809e3df2189a584d19194f659d313364bcc50205975a14a574497dcadadb5461dac7c605c9be8c5d2daba0983ba4cb1aaa91e10ad549fb5047feccdb0fdf79d1afa0bc47bcfed49e3d915dbdcc07f5f49eb17084410519e0312a3f820fb1c98037ae2c2682344a0c7701b61edb34f29e10b048235d5b284d17ba5b5aec392533d205996d5745a68f580a4b4ab57c97a3ff8c1e2efdc7315144285679fa8044ae5df5701e7178f7d52a9e3a422766619075b4d4d4dd1b33707e00096279d78ebd99fd3bc94c2d6b3cb85a862354c446ea691cf3ed1449416eab283e69e21adb5d60e8b7be7e97485cd67772e620ec7baf82c6ddbc1f4dc0aa7b32b49b230ab18c63e11eeee84139ffdd0024dd348494d56298723614af260066badb959a976a0b95c299a58cb9ad2e255d0b8bac0254812b95510256a903b9a7ba084514a6a32491dc6c144301ad07250a282448fc29ac6b1866095e18c8431de796e026da7a9694a679332dcea4cb4f9ef0146207002999931f101d8c23148a49e802572b1438c9ba81d0e108322335b1c3d2c330d5152b51de2f8b5d4c8b018413b5780346ae07464891cbe827721d84480e71a302883981bc38813eab1535c68b1d0f13a98261cee0cc49825830b14d035454382a65ff04f60a9c5fc122d303e66702233e024c3cb79d6a815c41750a9a90427ee4bd018873d88b1234649e01b168107b9c261bd2c1f79e3e3bad47dc646384b630dae6fee71108a5c0a423242f4aa865006
default	ab2cd31ee315128862c33a4fb774eb53	8	1	\\x28b52ffd6091048d0f00765f5b2240699d037123fb229ba7c511542fdff3fdd4eceebcd2a7ffafff250d7fd2710cc3804f005400520086aa7af0ee12c555f5205449d9d7a7e36ba6981fc0c2e64a53b249326bf12ab68a664cb19dab2098cb97369ec60fd35233622b70a76f85edbbafb5d06738ee1db7a384d72fb67981efbe959c67384ead694d33350989a2c648123c8e0661022298e5ea4dee53ceb9105350e38725d1b096d64aac032a29bbf1c6c2dc0b5ec0b83b77dcc56530dff5d675206575f75dbc7886d34749358cd7a447a6443a222481b40703dc2c215f6f4905a412e632428a7b6dadb54469adb596600e778e50cfd77cfd268ba2488dc2b4e92d5069f1597c7da2448b60986842bc2481c8d234c8a11cc9ee91481089dec237fbfa481d9ce138fa344714cff33c8c2eaa28421345f4d0e668a3b53d900df56545eafa38af768f92df4ec892cd3ff0bca48235098b14e35d48c87ac0bd2fab2f79bd72180ec3729416efbcde41cd7b21ecbcbe5a492e583f050c30204042844c6575970188111e825b20a2a9aa88c0c759034bdb342068ea058f04d62d664934c6f864f0e166d02f1951641e2fd2eae20b2ecfc5e21d7ebc313b7814122702377440c26c9c0095290a367420c26c8c00954b2002fa46bdb1083c70d562bd2c1d79e3715df43eb711c36954fdfa9b8e9325d9154408427a55c32c03
default	98289fcd59a54a7bb1fee08f57124243	9	1	\\x28b52ffd60a4013d0c00f6da4e2240699d03b81b6b229ba78d82d7b8fc9aff1276d518f25e5ffada4b03fec47019c6984600470041004f8c18a718469baaa91e8038e63e531e903ca48683c72efae0e8d8b98b81b93c69d5540780369a8a6305def48db0fdf69512fa14d3de713bca777d639b13f8ed0be53cc530018927ee75adb59464adb5d6a220ed1c9d9eaef9fa97240882418a0231ac4449a293f87a43c21286280728b1762144a1505c7270cbe179d0926089e5ed4fe4ec73b3af87d0bdb707ee152074ef14d3ce10bae74029fbda7474cd11b36bef49ea495ecf900252588e52e29dd737a77927839dd7c37d64e368b7786fdf868bdc2c1f5f2fc9c58b0ee6724dd334882e462b862c8660ed1c9721dbe9498ad1b53d4a763b1d49365faba6aa5e218e768213506fe78edb980aa6bb5e9a1852c2534d1f65d42f4e909e41860751b085ad1b003805983ec144180f84b761ab71ce057bf77dc1138235dc2307aea23104cd77c16702ab5acc53a2158c9919ae47324a288f0c6d05e20b943c56117f42cd4c21484604bdaaa19401
default	b2715945795e8229451abd81f1d69ed7	10	1	\\x28b52ffd60b602c50d00b6dc532340699d037123fb229ba7c511545fb6e7fba959b657b935e95ffa1706fc89e1328c310149004a004b0092e49e2349d9d7a6a36b8e985d8072cc85531e903c2686938e5df4c1d1b17317047399d2aaa90e006d349f6307def4adb0fdf69d16fa0da6bde37694ef7ac6362ff0db5792f30d8609da54cb9283daa79c731d8e9cea00caa2385a4e0b8f1690a4ecea9572b417bca0f176eeb80cca60baeb27ea404ae9edcb70f18da68f32ea1729488f4007c81e6441967b064972efed30e2d74f72f1a284b9bc1218f7bad65a88b5d65a4b82b573747abae6eb1fc63659ce218f020f6eb1e826be3e017751208398023e8e25880541149b2c8904b1242c813cfbdceceb6374f006c3044dd334074594e962b44298c214ed1cf740b6d3d414a36b94ec763a936c3e848fb1f5def21089f6a6a6a6e4f507666086e52827de797d739a9742d879bdb450328e768bc7cdf271262030428490e90eb780529110d66c8750961c34efa108404ad198a0c90b3e09ac5bcc92688cf189c16acea01f1934c813645bb918039f6379bc438c67d0e0518971bb083ce7aae57a593af286e3baf03eb311c36854e1fadb8e93a5ec0a2104417a55432903
default	ae658f33fe3b890b93f448b3a5aa3c82	11	1	\\x28b52ffd60c9038d0e00d61d572240699d037123fb229ba7c511542fdff3fdd42cdbabdcecfaeb7f69c09f741cc330204b004f004f00eed1c414f5e04349d957a7e36b9e985f80c2e646533249b24af128b689663cb19d9b2098cb965ece750069a709b11db8d3b7c2f6ddb75ae82f1af78edb51c2eb15dbbcc0775f4ace2f9a2688288286d12064e001b14c3dc97dca39f7e1e9b90ea0300b6b596dc45a8092b2af5f0a732f78c1e2eedc711596c17cd757d68194d4dd57f1e2174e1fe5d4305a92fe9090c8800ee6680f1a28eac10790afaf64024e0973f988e25e5b6bcd485a6bad3108c39de3d3f3355faf3ce631ca113504b224c68188afe2eb8f0522ef250f8196c3414218a8310b84ac8420d29228fb16bed9d7c7e9e08ba651a7058ee338891e14d1430d6d8d5e87a12cc9e1ce710f643f6d5571ba46c96fe753c9e6436d69cb22b5e88020f7b6aab6e4f507c3601896a3ac78e7f5ee695e0b61e7f5d44652c1fa252037cb2b204042848c611d5801a61386be0ca2364b7e34018f480d103477c13581758b59128d313e0dc6a30cfa9121943c4fb715c417589e6bc43bfc7854195cc8880301db3b10011b234ee5128e80be516f2c024f5cb5bc5e968fbcf9b82ebccfdc88e134aabefed6e3645176851182905ed530cb
default	1df9fd789c6539382b0537e65affb22a	12	1	\\x28b52ffd607711a51b00f66e8421306bf4415dc6ba4437ea416cd9264fb46a58e44e4acc90e2dd639c41f13222a2c07d007b00770008d559b13429288d98e15ff86406a37852e8c23949c5707948b210873cfe872872c80c47c846914327a2f4b26aeef46b216b1d204e8820e01df563a587a447f45fbbbba7838f1e87c727ee61a1e3eb270ceadb49359a0603c887ea73fc00338a2fc35f66f8a586cb0c04c377fe9d14b2e2c55fdb6099e18f6865060211eeccfdeb6efe96ec3bbfbac48aa1740fc6d716f47747e074c9b26267ec91d213f7af25fd30a52d2d7170515e948b8ceba1d7cb8a27a4600602a19a38274af076a289afbee028acbf83c23ad2cb5aca521c2acd1ef23672c970a5b5be6321a7c1006c518e4ba58fc7158828bd0d6ebc83e1033e6030c3f6ce5f4c018c45e7184235d85b0b79cbb57bbf5cd2f1698af4e664537e91edc8f2f548b738534db3542354a3fb15f43a779226c46a52eb5f1d895ecb0cdf49ba1365c56e1dd6e1eda492fdca8a19e7da9f12beb2e2e8235d1cd713d05e4ba165c5124d4048a1be7d713eabee6e977477f7f216c3763ab7fab5acf8e94dd3348a7a6aa9469a35f612d6d2c1f7a4ddf384fd7a8a73e72378bf25f1a5b164591009fbc1b5d89caa53894254536cd6e93a71bead134d1caf1d133aec2f283c6ec1b2284f73e722f24444c64efc396fb79ec528936e4f840aa29a5a6f2d25413cb2043e2bf6e3eeda470ea3689a2a9a1a6bcd6494ecb9a704808aa8c121333412084910690c85e1b02211919ab2031228815094a2200a83300841200245800484282a20c290214a30e84a3c8bdaf5d46e801a12e60b1c44d6dcf60c059b193dcfe409135d364a61dd345b39c39eab05712943af9de42c6609a68e3e89f2c41e2ce7064472a12876ac7116aa09fd73226076dd6b9279c6a2f1a948827097f0198bcbc9f6e1c82f6da50c5bf5d18a7e0142ba92eb86589771f90c68ed2a8b6baa52e8e0320064fe1d4637741d77e1c2bbb5346ee8ad4f6185d216aa9c86968532dfcdd6deabf1b95da086a9b70dec75750d66335a06cab48825d811c78712967f0003cf82b3d4ed685451daccdffb8ca540e4fe3173cca91bace49c506fd2315101142f09a89897013541e33f24aa4082c5451a37ce077ae9210a2118e610edd3c089feb87506ee06f1074b5449f42d713ba93ce9edd5930576dc204b5d20506d151151faf1f8936244d11bebe458b8481516cd883553e53355
default	26bb7dbd2d1c9af0153e7c2a26a2c0be	13	1	\\x28b52ffd6075071515006666712e80276d0333300333007a34571006517c9929d852ec3fcd7ecb96dd825498c02b2c5f5ad2462d25f18b66cac40001660066006000723e0f6545a86d851564198c309818c4f8e0ba751e8ff14126cef9ab9697effd717f005aa2edd09910332148a060416a39a9933af1c99fd4b41304687b55d112ed01a21fdaa416b04eed1be85fb70d1df85d1cdcbeec9713ae5a45bf1ff075db71d25d1c0e016ad93170bf6606080dc6611cf241be6abb61c81ec21e83491b86c588a7c0e530a77192a64158c3477fd5ca47611787835aa2f6f8106ee9a4b4197f98680f96a1a59f503be903c4393fdaa825b7088bb058b7feb2153581be550b558539e3ba6dc593bb706a03493bdcba6c85f9cc57483eabe4f4d79481e6fbbafd0a7d9dab76318365d02e27e44d57ad63debb1668ba6a633b5391fe25a0bf4fe8ab169a09f82cd0f6c491bd8a99194998995949965b97ccd3f7be6a9304690b690ca5c17628edbd6cfaa00dcbb2c458a58a1476c06ebbc6b7c0daabf12df4b27e70eb098f4e08aacebcec84c79a41566a28a69879495a9f71643bad33919825f9246fc584e907b0d5b831c2587c34c8e203f19cd6e2833156a962559ad34005b2762886e480bc582dcb527c50115b484da8011d53882801a11111110a14181e60a23133367c12c8217994c31888c38cc01823480223604e30314333d1b1368116866c7d2aca1de45ec19c3460c027f617637f1858a4bc04e57962ac408aa25410275911cb8b9b0a536e4bca86ece357119a9d26e53552dbabc95ce4640e84bcd1b319f3fc86c1dd7dc996ccac70ca18b4882384c0f4211c66c5f46270b9d75a560b94e66e1e8eb5971ca7e9f184492c32677e969f668e9d8f01bb71292861f48726326838fa7137299807cc19fbb2ecebc60a5de0a9474f724e610910b6cce3baa3424745f4a2ca3dab
default	f341e07a83f73f16dbf4a8b2b0c4312e	14	1	\\x28b52ffd60a601ad0c00c6da512d80274d079c215320e11cc1304f1304c6266563dbdbb6d3865ad2de2de8c8e864f5a526e8adb57b2262e92674174800450041008853cba24cc55417a014739f290b48160b1a3860a0e041b1872e382a76ee81c05c9eb462aa0380369a4eb103def48d60fbed2b25e8534b7bc7ed28dff5896d4ec06f5f28e7a96509bad65a47b2d65a4b41583bc7a6a76bbe1e01dac4b1558cc7d671888b4ee2ebd76087e12dc7701267809c2700830e043a1287ac6586037afb1335fbdceceb2174efed4f8c02efd4d2ce10bad74029fbca7474cd11b36bef49ea495e7f180556588e52e29dd7b7a67927033baf87fbc844d1eef0debe0917b9593ebe5e9287171d98cb8627ee030cc3304cd7a29591206b11b29b9ea4185ddba364b7b39164f3b562aaea9552b4273c817a3b77dcc45460baeba50921253cd5f45146fde204e9197b1c075aca5218420142171c00381b4c9fc6da5e4984f140781bb61ae75cb087df173c2158c43df2e02a1a43d07c177c26b0aac53c255ac19899e17a24e384f2d0d05620be40c97315f129d4c114826444d0ab1a4a19
default	f3aed0b6c7ac1491def88334e647cb90	15	1	\\x28b52ffd60b9024d0e00e61c582e80274d079c215320e11cc1304fb3303612291bdb5e6bbe0d35d9b67ad191d10ba9b6c9126bd6da7d3e62c911d94b4c004b004c00d27b1a49cabe321d5f73c4fc00286b2e9c7241722558c0400182066b15bd385a3b5731602e535a31d50fa08da6b356c09dbe0f6cdf7da7847e6371efb81de5733d639b13f8ee2bc9f9c6b204ca54cbd283dca79c731b8e9aea078744592da785ab03485276f54a59ee084768dc9d3b2e832230dff513b59052bafb325e7cc3e9a38cfa8914a46f0d3a0ec414a6b4434192de737718b1147cfd24154f64602e2360dc2b638c1d128c31c694a4b9736c7abee6eb0d4aa2b185209438c743f6c537f1f54c719ec4805803822412d0c2a618daf39207e130b80f81f679b3af8fd1e28d65090cc330881eda942d5a1d8d2909e2ce7117b29ba6a6185da3e4b7b39964f31d78244e83ef4040c7bda9a92979bde128b4c2729413efbcde35cd4b15d879bdb45032563fc5c3cdf209262030428490e90eb800531116d60c8650961c34efa108484ad198a0c90b3e09ac5bcc92688cf189c16acea01f1936c833645b5d7c81e5b92cde21c63368f0a8c4b85d049e73f572bd2c1d79c3715d789fd9886234b270fd6ec719537685108220bdaaa19401
default	7b45145c1a81682c64e50cad66237a05	16	1	\\x28b52ffd60cb030d0f00e61d5b2e702751076e555572955cf00355207f446a226535d9fb41ed3565b7e5ad16c04145f4926df684dc0ad914aaaa73034f004f004e00d1c414f5e04349d957a7e36b9e981f00a6981b4d5948b248b0808102040d8a3d74c153b1730f03e6b2a597731d41da6942c50ab8d3f781edbb6fb5d04f34ee1db7a384d723b67981efbe949c4f344d91a1402d7a461241cbd493dca79c731f9e9eeb0888c2142dab8d8a0e4049d9d72fa6704f7842e2eedc71111681f9aeaf2c0529a9bb2fe2c5279c3ecaa961b4247d6b1104498c614c430e28eac1bb077c7d250f703230979728ee9531c6948531c618a334778e4fcfd77c3d64116489f19265498e2549e2abf87a843de53092247a90216b48a0b1246d790d228686182065e19b7d7d9c149e681a7510288ee338881af450439bb2462fa3b1761cee1c5741f6d35615a76b94fc763e956cfef198a419208486b4b8b755b525af478c8376b01c65c53baf774ff35a05765e4f6d241145bf03e46609032b204042848c611d5801a61386be0ca2364b7e34018f480d103477c13581758b59128d313e0dc6a30cfa9141943c51b715c417589e6bc43bfc7854195cc8880301db3b88407811a772094740dfa837168127ae5e5e2fcb47de7c5c17de676e44711a595fbfeb71c628bbc2084148af6a9865
default	3571810afc132d0d113db17d30cbc97e	17	1	\\x28b52ffd609204051000761f5f2f80274d079c215320e11cc1302f6b302212291bdb5efbbe0d35b97bf5221526f00aab6fb264e949bbcf472c39227b09520054005100917b6f871047917b4d24655f998eae196276001635174ea91ea9163470c040c103b58a560ca99dab203097276d308d233c0b4d47ad80377d23d87efb4a09fa8c447bc7ed28dff58b6d4ec06fdf48ce331289cb8125bcf78e079138f0501c06dd7180ce72e49ef629e7dc86a1a671844459544b69a1ea009194dd786351ed0a5760bc9d3bee622a30ddf5d2b42065f4f65db87846d34709f58bd3a3670c3aceb396b5b0c410052c1f5f2f49c5830ecce5b5c0b8d7b5d642acb5d65a14d6ceb1e9e99aaf3f90b7ef2d257188f310cb119dc4d7afb23ce72d042acc81086370c10361ef718b21989220fbdceceb23b4704622a10c5b09880b0cc3308a1e34d10445f450a62ba18db5764176d39314a1ebe39cba3d4a763b1b49369fe724156a511152bc0bf9540f68ef49ea495e7f380cccb01ca5c43baf6f4df34e06765e1f2d940bd54ef1b80330204042844c6575970187110e825b1ea2a9fe0816c7595b4bdb342068ea058f04d62d664934c6f864f0e166d02f1953641e30d2cac518fc1c8bc73bfc786376f028244e046ee88084d903012a53146ce820c2c28b00954b2002fa46bdb1083c70f562bd2c1d79e3715df43eb711c56964fdfa9d8e3326d9154408427a55c32c03
default	9118bb16000f49c81a358ca00d75985e	18	1	\\x28b52ffd601c04551000e6e2632230695807c3b4af6ac656d37e2c32b3d8736a18245e0f29a6816f9f6398756160200c5a005b0057004a1d9642b1acd5ee1e9f86e1abfd74291fbc7b9ccfc11b89446222267a805a47e558e9e1d003623c79f0a20ffb1c5c794150d9de1431d1011c7eaae2e081bbf456e0be3b430bfd46c2bd27f7a4f0e90c6ebb60efce92d637128957da82512194a658d2606b8679ebad4f87e8023e09952d8b939f94520a694a29a51a62b9dbd9747d6d9fae169834c501610a447494b6f4e4faa0a773634c29642198c392e8c4a7990fb24f6765690a222af5e0a2b0b716d81247058dbbdb9eccb806f53d1dba0794ca375cfaa44fc3799d7425e184197194151583940f5a291f6c24a5fdc4f47c6d1f6b9f7b5fa82f7d3a02312c03db4921cbf5e9ae69cb1781ebd32547ca38fa2de0dd99f1a66d4ba17d0a0cc34879678ade9542d0b54d4f367887356f95f2ce141d60410e475388e3d102776f79a57c5049e26207c81406977a8cc5466927865949255284ac4541dcede403da4d5f683e4fee93dac7b58168dba78889a2476a1dee052f082e207022423475073c6715a523c301f758545d1a5a81a707ad0d9a89d829f0238cca46204a47865127c8a46b923dd7b24e4dd813668c80366ca57306ec5df48b076255e8fac63a47308a326620d4007702bb16734bb460cc7c381e6458f63c16ce284583170b20792e8997e00c158258004210a957358432
default	f4998d7c4093f6dea268aa872607679e	19	1	\\x28b52ffd608e02950e00e61e5922404b9d03f9ae36d1ea6b5eea548bf75e8ffb2042a43a871e1fd951ef572ecb3000104d005000520030fedd81388a606ca2dd3e635ac26688190e34634d75e6ae67d724c168a9a217434ba72a0ea632c52aa67ac0a3d04c585af0c7de0eda7fd7e9a1bf58de5b6acb8d6797b4f981ffaed1ce2f96258f4638fbec125af8625918532947f0799f3ba7360c35d5039423b17a2775561344bb5dbd6ac67a4738c2e2efdc52254a61c2b34fd4c26ef47795a0fce2b1cb853a4aea6147108a503d1ec4701080280a67479c119d9620ae09205c740e4052939a679f5611a186a9ac3852cf5a6b2d71adb5d65c62bcb36c7ac2e6b31f09a2a82ac8d394470fe8249cf8ecea9244d21247a240a8240ea84ee211700d111347710e110cc33002ec60066b0bab5ad385eda6a94942679793ea77b90c7536d3369f27b58ad59025a1c52a6d5c6df0ded4d4d49e5d39000c0065b913eb3cfb6b9a9562d079f6489d95564345e4e68d1c282020426414d31eb70108101ee45b60dc1481c258d93578910264a9283b038107f812d86f318f442b8ccf062f9a412764684579b0ce388434885880c87359bc438d6768f06862e05c845eb97ab15e978ecce18e30709fdb08621a57be3eb7e37829bb02094158af6a7065
default	d953ee261d87cec31f7296ab7961fd93	20	1	\\x28b52ffd60a600ed050082cc261e60b5d501d691d01d6651a62872933d822038a2317cec973c72804110d8054a290867d4c43100d8f49e702dd77878ca9a702dad0ac2193571830d6b8b0cde3360c62c88534e793de220903cbdd95b6427a6c5beeeeef2eeee3232e94924287229c9f54681b6700cadb65ce1b48b0b915c7fb83973302aac830be4cc61cd50403347d17d0c6e4f6f8fd06c49e57a437cf0e92d3ec30710441582040b00472302dcb0331930d6264a6adb65430e906de7c080e2d22a8320705051
\.


--
-- Data for Name: traces; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.traces (organization_id, trace_id, first_seen_at, last_seen_at, relevant, changed, due_at, expires_at, trajectory_ids, error) FROM stdin;
default	128b2f330c5c7fd0a6a3a4506513270f	2026-12-25 14:42:00.717954+00	2026-12-25 14:42:00.717954+00	t	f	\N	2036-12-22 14:42:00.717954+00	{trajectory-5ac9aaea-a97e-537a-9a05-b39517ef7424}	\N
default	6b0d549b6f03675a1600a35a099950d9	2026-12-25 14:42:05.004761+00	2026-12-25 14:42:05.004761+00	t	f	\N	2036-12-22 14:42:05.004761+00	{trajectory-daefcfd6-dccd-55e0-4218-50379de4a629}	\N
default	34b9b5df9e7769b10f4205b4907a70c4	2026-12-25 14:42:05.293936+00	2026-12-25 14:42:05.293936+00	t	f	\N	2036-12-22 14:42:05.293936+00	{trajectory-3dcc8d62-7d38-97c0-0174-56303ed93bf9}	\N
default	7731af10506bf2efc6f877186d76b07f	2026-12-25 14:42:05.293936+00	2026-12-25 14:42:05.293936+00	t	f	\N	2036-12-22 14:42:05.293936+00	{}	\N
default	922766581e27a1c08a6a63ec24ede6a5	2026-12-25 14:42:05.293936+00	2026-12-25 14:42:05.293936+00	t	f	\N	2036-12-22 14:42:05.293936+00	{trajectory-3dcc8d62-7d38-97c0-0174-56303ed93bf9}	\N
default	cb5c74273f98e2774cbd87ad5c90a959	2026-12-25 14:42:05.564845+00	2026-12-25 14:42:05.564845+00	t	f	\N	2036-12-22 14:42:05.564845+00	{trajectory-cdb9f7f5-3030-a95f-e4eb-5f8edfdb037f}	\N
default	12bd4acefaecbd389be4bcfc49b64a09	2026-12-25 14:42:05.995532+00	2026-12-25 14:42:05.995532+00	t	f	\N	2036-12-22 14:42:05.995532+00	{trajectory-9799598d-6c42-64c2-137d-d2e1b2c8d719}	\N
default	ab2cd31ee315128862c33a4fb774eb53	2026-12-25 14:42:06.285471+00	2026-12-25 14:42:06.285471+00	t	f	\N	2036-12-22 14:42:06.50298+00	{trajectory-5660a721-64da-9843-2b32-e1245cc72286,trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9}	\N
default	98289fcd59a54a7bb1fee08f57124243	2026-12-25 14:42:06.50298+00	2026-12-25 14:42:06.50298+00	t	f	\N	2036-12-22 14:42:06.50298+00	{trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9}	\N
default	ae658f33fe3b890b93f448b3a5aa3c82	2026-12-25 14:42:06.50298+00	2026-12-25 14:42:06.50298+00	t	f	\N	2036-12-22 14:42:06.50298+00	{trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9}	\N
default	b2715945795e8229451abd81f1d69ed7	2026-12-25 14:42:06.50298+00	2026-12-25 14:42:06.50298+00	t	f	\N	2036-12-22 14:42:06.50298+00	{trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9}	\N
default	1df9fd789c6539382b0537e65affb22a	2026-12-25 14:42:06.771503+00	2026-12-25 14:42:06.771503+00	t	f	2036-12-22 14:42:06.771503+00	2036-12-22 14:42:06.771503+00	{trajectory-e9e76c6d-f77a-8a23-a276-2f39bf97dd8e}	\N
default	26bb7dbd2d1c9af0153e7c2a26a2c0be	2026-12-25 14:42:07.261203+00	2026-12-25 14:42:07.261203+00	t	t	2026-12-25 14:42:07.261203+00	2036-12-22 14:42:07.261203+00	{}	\N
default	3571810afc132d0d113db17d30cbc97e	2026-12-25 14:42:07.261203+00	2026-12-25 14:42:07.261203+00	t	t	2026-12-25 14:42:07.261203+00	2036-12-22 14:42:07.261203+00	{}	\N
default	7b45145c1a81682c64e50cad66237a05	2026-12-25 14:42:07.261203+00	2026-12-25 14:42:07.261203+00	t	t	2026-12-25 14:42:07.261203+00	2036-12-22 14:42:07.261203+00	{}	\N
default	9118bb16000f49c81a358ca00d75985e	2026-12-25 14:42:07.261203+00	2026-12-25 14:42:07.261203+00	t	t	2026-12-25 14:42:07.261203+00	2036-12-22 14:42:07.261203+00	{}	\N
default	d953ee261d87cec31f7296ab7961fd93	2026-12-25 14:42:07.261203+00	2026-12-25 14:42:07.261203+00	t	t	2026-12-25 14:42:07.261203+00	2036-12-22 14:42:07.261203+00	{}	\N
default	f341e07a83f73f16dbf4a8b2b0c4312e	2026-12-25 14:42:07.261203+00	2026-12-25 14:42:07.261203+00	t	t	2026-12-25 14:42:07.261203+00	2036-12-22 14:42:07.261203+00	{}	\N
default	f3aed0b6c7ac1491def88334e647cb90	2026-12-25 14:42:07.261203+00	2026-12-25 14:42:07.261203+00	t	t	2026-12-25 14:42:07.261203+00	2036-12-22 14:42:07.261203+00	{}	\N
default	f4998d7c4093f6dea268aa872607679e	2026-12-25 14:42:07.261203+00	2026-12-25 14:42:07.261203+00	t	t	2026-12-25 14:42:07.261203+00	2036-12-22 14:42:07.261203+00	{}	\N
\.


--
-- Data for Name: trajectories; Type: TABLE DATA; Schema: otel_traj; Owner: -
--

COPY otel_traj.trajectories (key, organization_id, id, agent_id, created_at, updated_at, revision, digest, status, outcome, tools, models, group_id, conversation_id, user_id, duration_ns, step_count, input_tokens, output_tokens, responses, tags, run_tags, reward, direct_score, reward_score, judge_score, rank_score, score_reasoning, processing_state, processing_error, task, searchable_summary, lessons, data, judge_state, judge_reason, judged_at, judge_tags, judge_model, judge_input_tokens, judge_output_tokens, judge_cost_usd, cost_usd, model_calls, tool_calls) FROM stdin;
1	default	trajectory-5ac9aaea-a97e-537a-9a05-b39517ef7424	support	2026-09-21 14:13:21+00	2026-12-25 14:42:04.807939+00	1	\\xa2b7a5dbe8228d86063d608399808383	completed	success	{}	{model-1}	\N	\N	\N	3000000000	1	100	10	{1629008033421558277}	{orders,refund}	{orders}	0.19	\N	0.19	0.9	\N	The refund went through.	done	\N	Where is the 雨伞 of order 1?	The agent refunded a parcel.	{"Photograph the packaging first."}	{"schema_version":1,"run_id":"128b2f330c5c7fd0a6a3a4506513270f-0ed904759531985e","tools":[],"metadata":{"start_time":"2026-09-21T14:13:21.000000Z","end_time":"2026-09-21T14:13:24.000000Z","duration_ns":3000000000,"status":"completed","stop_reason":"end_turn","step_count":1,"message_count":3,"tools_used":[],"models":["model-1"],"run_type":"agent","input_tokens":100,"output_tokens":10,"total_tokens":110,"error":null,"conversation_id":null,"user_id":null,"group":null,"trace_ids":["128b2f330c5c7fd0a6a3a4506513270f"],"recalled_ids":[],"metrics":{},"attributes":{},"gaps":[]},"turns":[{"step_id":"0ed904759531985e","model":"model-1","request_model":"model","provider":null,"response_id":"response-1","start_time":"2026-09-21T14:13:22.000000Z","end_time":"2026-09-21T14:13:23.000000Z","duration_ns":1000000000,"input_tokens":100,"output_tokens":10,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"end_turn","agent":"support","thread":"main","parent_tool_call_id":null,"error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"system","content":[{"type":"text","text":"Be brief."}],"message_id":"message-1","timestamp":"2026-09-21T14:13:22.000000Z"},{"role":"user","content":[{"type":"text","text":"Where is the 雨伞 of order 1?"}],"message_id":"message-2","timestamp":"2026-09-21T14:13:22.000000Z"},{"role":"assistant","content":[{"type":"text","text":"It comes in 48 hours."}],"message_id":"message-3","timestamp":"2026-09-21T14:13:23.000000Z"}],"tool_runs":[],"history_rewritten":false}],"outcome":{"type":"success","confidence":0.75,"reasoning":["Run completed","Model ended its turn"]}}	done	\N	2026-12-25 14:42:04.814934+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\x
2	default	trajectory-daefcfd6-dccd-55e0-4218-50379de4a629	support	2026-09-21 14:13:25+00	2026-12-25 14:42:05.919962+00	1	\\xab7f554ba08eb0b9efe2a79acb2e2eab	completed	success	{ask_warehouse,lookup}	{model-1}	\N	\N	\N	15000000000	4	5125	42	{7910028414441099621,6506317347691699297,-3211249077690079716,7521836630686998305}	{refund}	{}	0.25	\N	0.25	0.9	\N	The refund went through.	done	\N	Where is the violin of order 2?	The agent refunded a parcel.	{"Photograph the packaging first."}	{"schema_version":1,"run_id":"6b0d549b6f03675a1600a35a099950d9-8d116ece1738f7da","tools":[],"metadata":{"start_time":"2026-09-21T14:13:25.000000Z","end_time":"2026-09-21T14:13:40.000000Z","duration_ns":15000000000,"status":"completed","stop_reason":"end_turn","step_count":4,"message_count":9,"tools_used":["ask_warehouse","lookup"],"models":["model-1"],"run_type":"agent","input_tokens":5125,"output_tokens":42,"total_tokens":5167,"error":null,"conversation_id":null,"user_id":null,"group":null,"trace_ids":["6b0d549b6f03675a1600a35a099950d9"],"recalled_ids":[],"metrics":{},"attributes":{},"gaps":[]},"turns":[{"step_id":"8d116ece1738f7da","model":"model-1","request_model":"model","provider":null,"response_id":"response-2","start_time":"2026-09-21T14:13:26.000000Z","end_time":"2026-09-21T14:13:27.000000Z","duration_ns":1000000000,"input_tokens":100,"output_tokens":10,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"tool_calls","agent":"support","thread":"main","parent_tool_call_id":null,"error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"system","content":[{"type":"text","text":"Be brief."}],"message_id":"message-1","timestamp":"2026-09-21T14:13:26.000000Z"},{"role":"user","content":[{"type":"text","text":"Where is the violin of order 2?"}],"message_id":"message-2","timestamp":"2026-09-21T14:13:26.000000Z"},{"role":"assistant","content":[],"tool_calls":[{"id":"ask-2","type":"function","function":{"name":"ask_warehouse","arguments":"{}"}}],"message_id":"message-3","timestamp":"2026-09-21T14:13:27.000000Z"},{"role":"tool","content":[{"type":"text","text":"Found."}],"tool_call_id":"ask-2","is_error":false,"message_id":"message-4","timestamp":"2026-09-21T14:13:37.000000Z"}],"tool_runs":[{"tool_call_id":"ask-2","name":"ask_warehouse","start_time":"2026-09-21T14:13:28.000000Z","duration_ns":9000000000,"inferred":false}],"history_rewritten":false},{"step_id":"0fd630f1f29d0daa","model":"model-1","request_model":"model","provider":null,"response_id":"response-3","start_time":"2026-09-21T14:13:30.000000Z","end_time":"2026-09-21T14:13:31.000000Z","duration_ns":1000000000,"input_tokens":4825,"output_tokens":12,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"tool_calls","agent":"warehouse","thread":"sub-1","parent_tool_call_id":"ask-2","error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"user","content":[{"type":"text","text":"Find order 2."}],"message_id":"message-5","timestamp":"2026-09-21T14:13:30.000000Z"},{"role":"assistant","content":[],"tool_calls":[{"id":"call-3926f28c105d","type":"function","function":{"name":"lookup","arguments":"{\\"order\\": 2}"}}],"message_id":"message-6","timestamp":"2026-09-21T14:13:31.000000Z"},{"role":"tool","content":[{"type":"text","text":"At depot 645."}],"tool_call_id":"call-3926f28c105d","is_error":false,"message_id":"message-7","timestamp":"2026-09-21T14:13:33.000000Z"}],"tool_runs":[{"tool_call_id":"call-3926f28c105d","name":"lookup","start_time":"2026-09-21T14:13:32.000000Z","duration_ns":1000000000,"inferred":false}],"history_rewritten":false},{"step_id":"f9ebdacc0cb1e29d","model":"model-1","request_model":"model","provider":null,"response_id":"response-4","start_time":"2026-09-21T14:13:34.000000Z","end_time":"2026-09-21T14:13:35.000000Z","duration_ns":1000000000,"input_tokens":100,"output_tokens":10,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"end_turn","agent":"warehouse","thread":"sub-1","parent_tool_call_id":"ask-2","error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"assistant","content":[{"type":"text","text":"It comes in 52 hours."}],"message_id":"message-8","timestamp":"2026-09-21T14:13:35.000000Z"}],"tool_runs":[],"history_rewritten":false},{"step_id":"8e81973e0becd7b1","model":"model-1","request_model":"model","provider":null,"response_id":"response-5","start_time":"2026-09-21T14:13:38.000000Z","end_time":"2026-09-21T14:13:39.000000Z","duration_ns":1000000000,"input_tokens":100,"output_tokens":10,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"end_turn","agent":"support","thread":"main","parent_tool_call_id":null,"error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"assistant","content":[{"type":"text","text":"It comes in 30 hours."}],"message_id":"message-9","timestamp":"2026-09-21T14:13:39.000000Z"}],"tool_runs":[],"history_rewritten":false}],"outcome":{"type":"success","confidence":0.8,"reasoning":["Run completed","Model ended its turn","Tools were used"]}}	done	\N	2026-12-25 14:42:05.183599+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000012d90000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\xf4bc72d90feb99494200c388d0000000000000000000000001666ae3f126db739f41cdcd6500000000000000000000000001
3	default	trajectory-3dcc8d62-7d38-97c0-0174-56303ed93bf9	support	2026-09-21 14:13:41+00	2026-12-25 14:42:05.461263+00	1	\\x7046d0aae6aefa3ef7e039cf8caf6dac	completed	success	{lookup}	{model-1}	\N	\N	\N	7000000000	2	1689	22	{1822412815335223941,-1766302744309472548}	{refund}	{}	0.68	\N	0.68	0.9	\N	The refund went through.	done	\N	Where is the tent of order 3?	The agent refunded a parcel.	{"Photograph the packaging first."}	{"schema_version":1,"run_id":"run-6b4cb2424a23d596","tools":[],"metadata":{"start_time":"2026-09-21T14:13:41.000000Z","end_time":"2026-09-21T14:13:48.000000Z","duration_ns":7000000000,"status":"completed","stop_reason":"end_turn","step_count":2,"message_count":5,"tools_used":["lookup"],"models":["model-1"],"run_type":"explicit","input_tokens":1689,"output_tokens":22,"total_tokens":1711,"error":null,"conversation_id":null,"user_id":null,"group":null,"trace_ids":["922766581e27a1c08a6a63ec24ede6a5","34b9b5df9e7769b10f4205b4907a70c4"],"recalled_ids":[],"metrics":{},"attributes":{},"gaps":[]},"turns":[{"step_id":"18f135d25f557204","model":"model-1","request_model":"model","provider":null,"response_id":"response-6","start_time":"2026-09-21T14:13:42.000000Z","end_time":"2026-09-21T14:13:43.000000Z","duration_ns":1000000000,"input_tokens":1589,"output_tokens":12,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"tool_calls","agent":"support","thread":"main","parent_tool_call_id":null,"error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"system","content":[{"type":"text","text":"Be brief."}],"message_id":"message-1","timestamp":"2026-09-21T14:13:42.000000Z"},{"role":"user","content":[{"type":"text","text":"Where is the tent of order 3?"}],"message_id":"message-2","timestamp":"2026-09-21T14:13:42.000000Z"},{"role":"assistant","content":[],"tool_calls":[{"id":"call-94e31a61dbe2","type":"function","function":{"name":"lookup","arguments":"{\\"order\\": 3}"}}],"message_id":"message-3","timestamp":"2026-09-21T14:13:43.000000Z"},{"role":"tool","content":[{"type":"text","text":"At depot 584."}],"tool_call_id":"call-94e31a61dbe2","is_error":false,"message_id":"message-4","timestamp":"2026-09-21T14:13:45.000000Z"}],"tool_runs":[{"tool_call_id":"call-94e31a61dbe2","name":"lookup","start_time":"2026-09-21T14:13:44.000000Z","duration_ns":1000000000,"inferred":false}],"history_rewritten":false},{"step_id":"ae2eb1547f150525","model":"model-1","request_model":"model","provider":null,"response_id":"response-7","start_time":"2026-09-21T14:13:47.000000Z","end_time":"2026-09-21T14:13:48.000000Z","duration_ns":1000000000,"input_tokens":100,"output_tokens":10,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"end_turn","agent":null,"thread":"main","parent_tool_call_id":null,"error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"assistant","content":[{"type":"text","text":"It comes in 10 hours."}],"message_id":"message-5","timestamp":"2026-09-21T14:13:48.000000Z"}],"tool_runs":[],"history_rewritten":false}],"outcome":{"type":"success","confidence":0.8,"reasoning":["Run completed","Model ended its turn","Tools were used"]}}	done	\N	2026-12-25 14:42:05.47756+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee7000006350000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\x666ae3f126db739f41cdcd6500000000000000000000000001
8	default	trajectory-e9e76c6d-f77a-8a23-a276-2f39bf97dd8e	shop	2026-09-21 14:14:16+00	2026-12-25 14:42:06.778579+00	1	\\xb6b38517d167f86ba95e4c1742ca3445	running	unknown	{ask_warehouse,lookup}	{model-1}	\N	\N	\N	17000000000	5	5588	54	{7715456110792651805,2457563355799333253,-6718934774866640271,5855970201789172376,1931461319370861369}	{}	{}	\N	\N	\N	\N	\N	\N	pending	\N	Where is the cable�reel of order 7?	\N	{}	{"schema_version":1,"run_id":"1df9fd789c6539382b0537e65affb22a-c4aaeac137dc76fc","tools":[],"metadata":{"start_time":"2026-09-21T14:14:16.000000Z","end_time":"2026-09-21T14:14:33.000000Z","duration_ns":17000000000,"status":"running","stop_reason":null,"step_count":5,"message_count":11,"tools_used":["ask_warehouse","lookup"],"models":["model-1"],"run_type":"trace","input_tokens":5588,"output_tokens":54,"total_tokens":5642,"error":null,"conversation_id":null,"user_id":null,"group":null,"trace_ids":["1df9fd789c6539382b0537e65affb22a"],"recalled_ids":[],"metrics":{},"attributes":{},"gaps":[]},"turns":[{"step_id":"c4aaeac137dc76fc","model":"model-1","request_model":"model","provider":null,"response_id":"response-16","start_time":"2026-09-21T14:14:16.000000Z","end_time":"2026-09-21T14:14:17.000000Z","duration_ns":1000000000,"input_tokens":100,"output_tokens":10,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"tool_calls","agent":null,"thread":"main","parent_tool_call_id":null,"error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"system","content":[{"type":"text","text":"Be brief."}],"message_id":"message-1","timestamp":"2026-09-21T14:14:16.000000Z"},{"role":"user","content":[{"type":"text","text":"Where is the cable\\u0000reel of order 7?"}],"message_id":"message-2","timestamp":"2026-09-21T14:14:16.000000Z"},{"role":"assistant","content":[],"tool_calls":[{"id":"ask-7","type":"function","function":{"name":"ask_warehouse","arguments":"{}"}}],"message_id":"message-3","timestamp":"2026-09-21T14:14:17.000000Z"},{"role":"tool","content":[{"type":"text","text":"Found."}],"tool_call_id":"ask-7","is_error":false,"message_id":"message-4","timestamp":"2026-09-21T14:14:31.000000Z"}],"tool_runs":[{"tool_call_id":"ask-7","name":"ask_warehouse","start_time":"2026-09-21T14:14:18.000000Z","duration_ns":13000000000,"inferred":false}],"history_rewritten":false},{"step_id":"2a96fb1a14a0f9e8","model":"model-1","request_model":"model","provider":null,"response_id":"response-17","start_time":"2026-09-21T14:14:20.000000Z","end_time":"2026-09-21T14:14:21.000000Z","duration_ns":1000000000,"input_tokens":4117,"output_tokens":12,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"tool_calls","agent":"warehouse","thread":"sub-1","parent_tool_call_id":"ask-7","error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"user","content":[{"type":"text","text":"Find order 7."}],"message_id":"message-5","timestamp":"2026-09-21T14:14:20.000000Z"},{"role":"assistant","content":[],"tool_calls":[{"id":"call-eab46415479c","type":"function","function":{"name":"lookup","arguments":"{\\"order\\": 7}"}}],"message_id":"message-6","timestamp":"2026-09-21T14:14:21.000000Z"},{"role":"tool","content":[{"type":"text","text":"At depot 892."}],"tool_call_id":"call-eab46415479c","is_error":false,"message_id":"message-7","timestamp":"2026-09-21T14:14:23.000000Z"}],"tool_runs":[{"tool_call_id":"call-eab46415479c","name":"lookup","start_time":"2026-09-21T14:14:22.000000Z","duration_ns":1000000000,"inferred":false}],"history_rewritten":false},{"step_id":"6e36aab0d1bc52da","model":"model-1","request_model":"model","provider":null,"response_id":"response-18","start_time":"2026-09-21T14:14:24.000000Z","end_time":"2026-09-21T14:14:25.000000Z","duration_ns":1000000000,"input_tokens":1171,"output_tokens":12,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"tool_calls","agent":"warehouse","thread":"sub-1","parent_tool_call_id":"ask-7","error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"assistant","content":[],"tool_calls":[{"id":"call-47208ca81811","type":"function","function":{"name":"lookup","arguments":"{\\"order\\": 7}"}}],"message_id":"message-8","timestamp":"2026-09-21T14:14:25.000000Z"},{"role":"tool","content":[{"type":"text","text":"At depot 904."}],"tool_call_id":"call-47208ca81811","is_error":false,"message_id":"message-9","timestamp":"2026-09-21T14:14:27.000000Z"}],"tool_runs":[{"tool_call_id":"call-47208ca81811","name":"lookup","start_time":"2026-09-21T14:14:26.000000Z","duration_ns":1000000000,"inferred":false}],"history_rewritten":false},{"step_id":"6a50df4db4d66a3b","model":"model-1","request_model":"model","provider":null,"response_id":"response-19","start_time":"2026-09-21T14:14:28.000000Z","end_time":"2026-09-21T14:14:29.000000Z","duration_ns":1000000000,"input_tokens":100,"output_tokens":10,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"end_turn","agent":"warehouse","thread":"sub-1","parent_tool_call_id":"ask-7","error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"assistant","content":[{"type":"text","text":"It comes in 37 hours."}],"message_id":"message-10","timestamp":"2026-09-21T14:14:29.000000Z"}],"tool_runs":[],"history_rewritten":false},{"step_id":"e25a7605aec6f025","model":"model-1","request_model":"model","provider":null,"response_id":"response-20","start_time":"2026-09-21T14:14:32.000000Z","end_time":"2026-09-21T14:14:33.000000Z","duration_ns":1000000000,"input_tokens":100,"output_tokens":10,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"end_turn","agent":null,"thread":"main","parent_tool_call_id":null,"error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"assistant","content":[{"type":"text","text":"It comes in 47 hours."}],"message_id":"message-11","timestamp":"2026-09-21T14:14:33.000000Z"}],"tool_runs":[],"history_rewritten":false}],"outcome":{"type":"unknown","confidence":0.5,"reasoning":["Run is still going"]}}	\N	\N	\N	{}	\N	\N	\N	\N	\N	\\x9ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000010150000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000004930000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\xf4bc72d90feb9949420836e210000000000000000000000001666ae3f126db739f41cdcd6500000000000000000000000001666ae3f126db739f41cdcd6500000000000000000000000000
7	default	trajectory-e5ad45cf-02e6-4b00-c09e-0a250a3771d9	shop	2026-09-21 14:14:07+00	2026-12-25 14:42:06.620212+00	1	\\x4cc27d15862a5d1bdc4982f55e4fbaff	completed	success	{lookup}	{model-1}	\N	\N	\N	7000000000	4	6122	46	{8499532596265535812,4570916994855957465,-8861392501737690085,-8332007305283555167}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	Where is the lamp of order 6?	The agent refunded a parcel.	{"Photograph the packaging first."}	{"schema_version":1,"run_id":"98289fcd59a54a7bb1fee08f57124243-9474031b7f26144c","tools":[],"metadata":{"start_time":"2026-09-21T14:14:07.000000Z","end_time":"2026-09-21T14:14:14.000000Z","duration_ns":7000000000,"status":"completed","stop_reason":"end_turn","step_count":4,"message_count":9,"tools_used":["lookup"],"models":["model-1"],"run_type":"loop","input_tokens":6122,"output_tokens":46,"total_tokens":6168,"error":null,"conversation_id":null,"user_id":null,"group":null,"trace_ids":["98289fcd59a54a7bb1fee08f57124243","b2715945795e8229451abd81f1d69ed7","ae658f33fe3b890b93f448b3a5aa3c82","ab2cd31ee315128862c33a4fb774eb53"],"recalled_ids":[],"metrics":{},"attributes":{},"gaps":[]},"turns":[{"step_id":"9474031b7f26144c","model":"model-1","request_model":"model","provider":null,"response_id":"response-12","start_time":"2026-09-21T14:14:07.000000Z","end_time":"2026-09-21T14:14:08.000000Z","duration_ns":1000000000,"input_tokens":2620,"output_tokens":12,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"tool_calls","agent":null,"thread":"main","parent_tool_call_id":null,"error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"system","content":[{"type":"text","text":"Be brief."}],"message_id":"message-1","timestamp":"2026-09-21T14:14:07.000000Z"},{"role":"user","content":[{"type":"text","text":"Where is the lamp of order 6?"}],"message_id":"message-2","timestamp":"2026-09-21T14:14:07.000000Z"},{"role":"assistant","content":[],"tool_calls":[{"id":"call-ca0292b1d3f2","type":"function","function":{"name":"lookup","arguments":"{\\"order\\": 6}"}}],"message_id":"message-3","timestamp":"2026-09-21T14:14:08.000000Z"},{"role":"tool","content":[{"type":"text","text":"At depot 896."}],"tool_call_id":"call-ca0292b1d3f2","is_error":false,"message_id":"message-4"}],"tool_runs":[],"history_rewritten":false},{"step_id":"10a3d6b2aa05e11b","model":"model-1","request_model":"model","provider":null,"response_id":"response-13","start_time":"2026-09-21T14:14:09.000000Z","end_time":"2026-09-21T14:14:10.000000Z","duration_ns":1000000000,"input_tokens":816,"output_tokens":12,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"tool_calls","agent":null,"thread":"main","parent_tool_call_id":null,"error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"assistant","content":[],"tool_calls":[{"id":"call-74c9cc011cdd","type":"function","function":{"name":"lookup","arguments":"{\\"order\\": 6}"}}],"message_id":"message-5","timestamp":"2026-09-21T14:14:10.000000Z"},{"role":"tool","content":[{"type":"text","text":"At depot 70."}],"tool_call_id":"call-74c9cc011cdd","is_error":false,"message_id":"message-6"}],"tool_runs":[],"history_rewritten":false},{"step_id":"72158370d269a9a6","model":"model-1","request_model":"model","provider":null,"response_id":"response-14","start_time":"2026-09-21T14:14:11.000000Z","end_time":"2026-09-21T14:14:12.000000Z","duration_ns":1000000000,"input_tokens":2586,"output_tokens":12,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"tool_calls","agent":null,"thread":"main","parent_tool_call_id":null,"error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"assistant","content":[],"tool_calls":[{"id":"call-bb2d0f88080b","type":"function","function":{"name":"lookup","arguments":"{\\"order\\": 6}"}}],"message_id":"message-7","timestamp":"2026-09-21T14:14:12.000000Z"},{"role":"tool","content":[{"type":"text","text":"At depot 718."}],"tool_call_id":"call-bb2d0f88080b","is_error":false,"message_id":"message-8"}],"tool_runs":[],"history_rewritten":false},{"step_id":"05c6af0758d5563e","model":"model-1","request_model":"model","provider":null,"response_id":"response-15","start_time":"2026-09-21T14:14:13.000000Z","end_time":"2026-09-21T14:14:14.000000Z","duration_ns":1000000000,"input_tokens":100,"output_tokens":10,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"end_turn","agent":null,"thread":"main","parent_tool_call_id":null,"error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"assistant","content":[{"type":"text","text":"It comes in 38 hours."}],"message_id":"message-9","timestamp":"2026-09-21T14:14:14.000000Z"}],"tool_runs":[],"history_rewritten":false}],"outcome":{"type":"success","confidence":0.8,"reasoning":["Run completed","Model ended its turn","Tools were used"]}}	done	\N	2026-12-25 14:42:06.626882+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee700000a3c0000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000003300000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee700000a1a0000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7000000640000000a41cdcd65000000007ff800000000000000	\\x666ae3f126db739f7ff8000000000000000000000000000001666ae3f126db739f7ff8000000000000000000000000000000666ae3f126db739f7ff8000000000000000000000000000000
4	default	trajectory-cdb9f7f5-3030-a95f-e4eb-5f8edfdb037f	support	2026-09-21 14:13:51+00	2026-12-25 14:42:05.95296+00	1	\\x34bc1ebdc0f42fa71a7fd0db7c83c3cc	failed	failure	{lookup}	{model-1}	\N	\N	\N	7000000000	2	4755	12	{1241448990806798882}	{outage,überprüft}	{}	\N	0.1	\N	0.9	\N	The refund went through.	done	\N	Where is the cable�reel of order 4?	The agent refunded a parcel.	{"Photograph the packaging first."}	{"schema_version":1,"run_id":"cb5c74273f98e2774cbd87ad5c90a959-867347214cdd2056","tools":[],"metadata":{"start_time":"2026-09-21T14:13:51.000000Z","end_time":"2026-09-21T14:13:58.000000Z","duration_ns":7000000000,"status":"failed","stop_reason":"error","step_count":2,"message_count":4,"tools_used":["lookup"],"models":["model-1"],"run_type":"agent","input_tokens":4755,"output_tokens":12,"total_tokens":4767,"error":{"type":null,"message":"The model is overloaded."},"conversation_id":null,"user_id":null,"group":null,"trace_ids":["cb5c74273f98e2774cbd87ad5c90a959"],"recalled_ids":[],"metrics":{},"attributes":{},"gaps":[]},"turns":[{"step_id":"867347214cdd2056","model":"model-1","request_model":"model","provider":null,"response_id":"response-8","start_time":"2026-09-21T14:13:52.000000Z","end_time":"2026-09-21T14:13:53.000000Z","duration_ns":1000000000,"input_tokens":4755,"output_tokens":12,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"tool_calls","agent":"support","thread":"main","parent_tool_call_id":null,"error":null,"attempts":1,"fidelity":"exact","settings":{},"messages":[{"role":"system","content":[{"type":"text","text":"Be brief."}],"message_id":"message-1","timestamp":"2026-09-21T14:13:52.000000Z"},{"role":"user","content":[{"type":"text","text":"Where is the cable\\u0000reel of order 4?"}],"message_id":"message-2","timestamp":"2026-09-21T14:13:52.000000Z"},{"role":"assistant","content":[],"tool_calls":[{"id":"call-3e7dc7a2ea20","type":"function","function":{"name":"lookup","arguments":"{\\"order\\": 4}"}}],"message_id":"message-3","timestamp":"2026-09-21T14:13:53.000000Z"},{"role":"tool","content":[{"type":"text","text":"At depot 83."}],"tool_call_id":"call-3e7dc7a2ea20","is_error":false,"message_id":"message-4","timestamp":"2026-09-21T14:13:55.000000Z"}],"tool_runs":[{"tool_call_id":"call-3e7dc7a2ea20","name":"lookup","start_time":"2026-09-21T14:13:54.000000Z","duration_ns":1000000000,"inferred":false}],"history_rewritten":false},{"step_id":"babced2057ee05ce","model":"model","request_model":"model","provider":null,"response_id":null,"start_time":"2026-09-21T14:13:56.000000Z","end_time":"2026-09-21T14:13:57.000000Z","duration_ns":1000000000,"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"stop_reason":"error","agent":"support","thread":"main","parent_tool_call_id":null,"error":{"type":null,"message":"The model is overloaded."},"attempts":1,"fidelity":"exact","settings":{},"messages":[],"tool_runs":[],"history_rewritten":false}],"outcome":{"type":"failure","confidence":0.9,"reasoning":["Last model call failed"]}}	done	\N	2026-12-25 14:42:05.781479+00	{}	gpt-4o-mini	11	7	5.85e-06	\N	\\x9ae2e227a1bf3ee7000012930000000c41cdcd65000000007ff8000000000000009ae2e227a1bf3ee7ffffffffffffffff41cdcd65000000007ff800000000000001	\\x666ae3f126db739f41cdcd6500000000000000000000000001
9	default	trajectory-6422e998-dd47-43e2-8040-861b50b8bf58	by-hand	2026-12-25 14:42:06.877638+00	2026-12-25 14:42:07.000139+00	1	\N	\N	\N	{}	{}	\N	\N	\N	\N	\N	\N	\N	{}	{refund}	{}	\N	\N	\N	0.9	\N	The refund went through.	done	\N	\N	The agent refunded a parcel.	{"Photograph the packaging first."}	{"z":[1,2.5,null],"a":"a posted note"}	done	\N	2026-12-25 14:42:07.002344+00	{refund}	gpt-4o-mini	11	7	5.85e-06	\N	\\x	\\x
\.


--
-- Name: judge_calls_ticket_seq; Type: SEQUENCE SET; Schema: otel_traj; Owner: -
--

SELECT pg_catalog.setval('otel_traj.judge_calls_ticket_seq', 8, true);


--
-- Name: staged_arrival_seq; Type: SEQUENCE SET; Schema: otel_traj; Owner: -
--

SELECT pg_catalog.setval('otel_traj.staged_arrival_seq', 20, true);


--
-- Name: trajectories_key_seq; Type: SEQUENCE SET; Schema: otel_traj; Owner: -
--

SELECT pg_catalog.setval('otel_traj.trajectories_key_seq', 9, true);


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
-- Name: embeddings_summary_eea30052a8957618; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX embeddings_summary_eea30052a8957618 ON otel_traj.embeddings USING hnsw (((summary)::public.halfvec(8)) public.halfvec_cosine_ops) WHERE (model = 'tiny:8'::text);


--
-- Name: embeddings_task_eea30052a8957618; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX embeddings_task_eea30052a8957618 ON otel_traj.embeddings USING hnsw (((task)::public.halfvec(8)) public.halfvec_cosine_ops) WHERE (model = 'tiny:8'::text);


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
-- Name: trajectories_newest; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_newest ON otel_traj.trajectories USING btree (organization_id, created_at, id);


--
-- Name: trajectories_responses; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_responses ON otel_traj.trajectories USING gin (responses) WITH (gin_pending_list_limit='512');


--
-- Name: trajectories_unprocessed_words; Type: INDEX; Schema: otel_traj; Owner: -
--

CREATE INDEX trajectories_unprocessed_words ON otel_traj.trajectories USING gin (otel_traj.words("left"(task, 500))) WITH (gin_pending_list_limit='256') WHERE ((processing_state <> 'done'::text) AND (status IS DISTINCT FROM 'running'::text));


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

