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
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.effects (
    event_id text,
    handler text,
    note text
);
CREATE TABLE public.webhook_actions (
    event bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    action text NOT NULL,
    operator text NOT NULL
);
CREATE TABLE public.webhook_alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.webhook_alerts (
    name text NOT NULL COLLATE pg_catalog."C",
    due_at timestamp with time zone NOT NULL
);
CREATE TABLE public.webhook_attempts (
    event bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    result text NOT NULL,
    handlers text,
    error text,
    traceback text,
    duration_ms double precision
);
CREATE TABLE public.webhook_counters (
    minute integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    label text NOT NULL COLLATE pg_catalog."C",
    value double precision NOT NULL
);
CREATE TABLE public.webhook_deliveries (
    id bigint NOT NULL,
    headers text NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE ONLY public.webhook_deliveries ALTER COLUMN body SET COMPRESSION lz4;
CREATE TABLE public.webhook_destinations (
    name text NOT NULL COLLATE pg_catalog."C",
    failures integer NOT NULL,
    held_until timestamp with time zone,
    next_slot timestamp with time zone
);
CREATE TABLE public.webhook_events (
    id bigint NOT NULL,
    source text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL COLLATE pg_catalog."C",
    event_type text NOT NULL COLLATE pg_catalog."C",
    resource_id text COLLATE pg_catalog."C",
    spec_version text,
    occurred_at timestamp with time zone,
    received_at timestamp with time zone NOT NULL,
    delivery_id bigint NOT NULL,
    body_sha256 text NOT NULL,
    "position" integer,
    item_sha256 text,
    key_id text NOT NULL,
    signed_at timestamp with time zone,
    freshness text NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    reason text,
    last_error text,
    processed_at timestamp with time zone,
    handled text,
    passed_over text,
    lifecycle text COLLATE pg_catalog."C",
    resource_attempt text COLLATE pg_catalog."C",
    state text,
    sequence bigint,
    ranked_at timestamp with time zone,
    sent_resource_id text,
    outcome text,
    previous_state text,
    decided_by text
);
CREATE SEQUENCE public.webhook_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.webhook_events_id_seq OWNED BY public.webhook_events.id;
CREATE TABLE public.webhook_fingerprints (
    fingerprint text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL COLLATE pg_catalog."C",
    signed_at timestamp with time zone
);
CREATE TABLE public.webhook_firsts (
    resource_id text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    lifecycle text NOT NULL COLLATE pg_catalog."C",
    handler text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL
);
CREATE TABLE public.webhook_forward_attempts (
    event bigint NOT NULL,
    destination text NOT NULL COLLATE pg_catalog."C",
    at timestamp with time zone NOT NULL,
    result text NOT NULL,
    status_code integer,
    reply text,
    error text,
    duration_ms double precision NOT NULL
);
CREATE TABLE public.webhook_forwards (
    id bigint NOT NULL,
    event bigint NOT NULL,
    destination text NOT NULL COLLATE pg_catalog."C",
    chain text NOT NULL COLLATE pg_catalog."C",
    outcome text,
    previous_state text,
    state text,
    superseded boolean NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    last_error text,
    queued_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone
);
CREATE SEQUENCE public.webhook_forwards_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.webhook_forwards_id_seq OWNED BY public.webhook_forwards.id;
CREATE TABLE public.webhook_heartbeats (
    role text NOT NULL COLLATE pg_catalog."C",
    process text NOT NULL COLLATE pg_catalog."C",
    seen_at timestamp with time zone NOT NULL
);
CREATE TABLE public.webhook_holdovers (
    stage text NOT NULL COLLATE pg_catalog."C",
    delivery_id bigint NOT NULL,
    since timestamp with time zone NOT NULL
);
CREATE VIEW public.webhook_inbox AS
 SELECT e.id,
    e.source,
    e.event_id,
    e.spec_version,
    e.event_type,
    e.resource_id,
    e.occurred_at,
    e.received_at,
    e.processed_at,
    e.status,
    e.reason,
    e.last_error,
    e.lifecycle,
    e.state,
    e.outcome,
    e."position",
    d.body AS raw_payload,
    e.body_sha256,
    e.key_id,
    'valid'::text AS signature,
    e.freshness,
    e.signed_at
   FROM (public.webhook_events e
     LEFT JOIN public.webhook_deliveries d ON ((d.id = e.delivery_id)));
CREATE TABLE public.webhook_outbox (
    event bigint NOT NULL,
    destination text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    lane text DEFAULT 'batch'::text NOT NULL COLLATE pg_catalog."C",
    channel text NOT NULL COLLATE pg_catalog."C",
    queued_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone NOT NULL,
    published boolean DEFAULT false NOT NULL,
    claim bigint,
    failures integer DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    replay boolean DEFAULT false NOT NULL,
    force boolean DEFAULT false NOT NULL
);
CREATE TABLE public.webhook_pauses (
    channel text NOT NULL COLLATE pg_catalog."C",
    at timestamp with time zone NOT NULL,
    operator text NOT NULL
);
CREATE TABLE public.webhook_resources (
    resource_id text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    lifecycle text NOT NULL COLLATE pg_catalog."C",
    resource_attempt text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL,
    sequence bigint,
    ranked_at timestamp with time zone,
    event_id text NOT NULL,
    edition bigint NOT NULL,
    updated_at timestamp with time zone NOT NULL
);
CREATE TABLE public.webhook_sweeps (
    stage text NOT NULL COLLATE pg_catalog."C",
    reached bigint NOT NULL
);
ALTER TABLE ONLY public.webhook_events ALTER COLUMN id SET DEFAULT nextval('public.webhook_events_id_seq'::regclass);
ALTER TABLE ONLY public.webhook_forwards ALTER COLUMN id SET DEFAULT nextval('public.webhook_forwards_id_seq'::regclass);
INSERT INTO public.effects VALUES ('done', 'each', NULL);
INSERT INTO public.effects VALUES ('done', 'once', NULL);
INSERT INTO public.effects VALUES ('forward-dead', 'each', NULL);
INSERT INTO public.effects VALUES ('forward-dead', 'once', NULL);
INSERT INTO public.effects VALUES ('chain-1', 'each', NULL);
INSERT INTO public.effects VALUES ('chain-2', 'each', NULL);
INSERT INTO public.effects VALUES ('chain-3', 'each', NULL);
INSERT INTO public.effects VALUES ('chain-3', 'once', NULL);
INSERT INTO public.webhook_alembic_version VALUES ('0001');
INSERT INTO public.webhook_attempts VALUES (1, '2027-01-04 16:45:24.645863+00', 'processed', 'each once out', NULL, NULL, 7.313);
INSERT INTO public.webhook_attempts VALUES (2, '2027-01-04 16:45:24.681568+00', 'dead', 'each', 'RuntimeError: out of order', 'Traceback (most recent call last):
  File "/site/hooks.py", line 10, in each
    raise RuntimeError("out of order")
RuntimeError: out of order
', 0.708);
INSERT INTO public.webhook_attempts VALUES (3, '2027-01-04 16:45:24.9349+00', 'processed', 'each once out', NULL, NULL, 1.203);
INSERT INTO public.webhook_attempts VALUES (5, '2027-01-04 16:45:34.792238+00', 'processed', 'each out', NULL, NULL, 1.288);
INSERT INTO public.webhook_attempts VALUES (6, '2027-01-04 16:45:35.209373+00', 'processed', 'each out', NULL, NULL, 1.001);
INSERT INTO public.webhook_attempts VALUES (7, '2027-01-04 16:45:35.296774+00', 'processed', 'each once out', NULL, NULL, 0.75);
INSERT INTO public.webhook_attempts VALUES (8, '2027-01-04 16:45:35.368095+00', 'failed', 'each', 'RuntimeError: out of order', 'Traceback (most recent call last):
  File "/site/hooks.py", line 10, in each
    raise RuntimeError("out of order")
RuntimeError: out of order
', 0.69);
INSERT INTO public.webhook_attempts VALUES (9, '2027-01-04 16:45:36.441206+00', 'failed', 'each', 'TimeoutError: each ran past its time limit of 1 s', 'Traceback (most recent call last):
  File "/site/hooks.py", line 13, in each
    time.sleep(600)
TimeoutError: each ran past its time limit of 1 s
', 1009.342);
INSERT INTO public.webhook_counters VALUES (0, 'outcomes', 'pay', 'quarantined', 1);
INSERT INTO public.webhook_counters VALUES (29984685, 'outcomes', 'pay', 'quarantined', 1);
INSERT INTO public.webhook_counters VALUES (0, 'forward_seconds', '', '0.0025', 1);
INSERT INTO public.webhook_counters VALUES (0, 'forward_seconds', '', '0.005', 1);
INSERT INTO public.webhook_counters VALUES (0, 'forwards', 'out', 'dead', 1);
INSERT INTO public.webhook_counters VALUES (0, 'forwards', 'out', 'delivered', 1);
INSERT INTO public.webhook_counters VALUES (0, 'outcomes', 'pay', 'dead', 1);
INSERT INTO public.webhook_counters VALUES (29984685, 'forward_seconds', '', '0.0025', 1);
INSERT INTO public.webhook_counters VALUES (29984685, 'forward_seconds', '', '0.005', 1);
INSERT INTO public.webhook_counters VALUES (29984685, 'forwards', 'out', 'dead', 1);
INSERT INTO public.webhook_counters VALUES (29984685, 'forwards', 'out', 'delivered', 1);
INSERT INTO public.webhook_counters VALUES (29984685, 'outcomes', 'pay', 'dead', 1);
INSERT INTO public.webhook_counters VALUES (0, 'processing_seconds', '', '0.25', 2);
INSERT INTO public.webhook_counters VALUES (29984685, 'processing_seconds', '', '0.25', 2);
INSERT INTO public.webhook_counters VALUES (0, 'acknowledgement_seconds', '', '0.01', 1);
INSERT INTO public.webhook_counters VALUES (0, 'acknowledgement_seconds', '', '0.025', 4);
INSERT INTO public.webhook_counters VALUES (0, 'acknowledgement_seconds', '', '0.05', 4);
INSERT INTO public.webhook_counters VALUES (0, 'acknowledgement_seconds', '', 'sum', 0.19657442899961097);
INSERT INTO public.webhook_counters VALUES (0, 'deliveries', 'pay', 'accepted', 9);
INSERT INTO public.webhook_counters VALUES (29984685, 'acknowledgement_seconds', '', '0.01', 1);
INSERT INTO public.webhook_counters VALUES (29984685, 'acknowledgement_seconds', '', '0.025', 4);
INSERT INTO public.webhook_counters VALUES (29984685, 'acknowledgement_seconds', '', '0.05', 4);
INSERT INTO public.webhook_counters VALUES (29984685, 'acknowledgement_seconds', '', 'sum', 0.19657442899961097);
INSERT INTO public.webhook_counters VALUES (29984685, 'deliveries', 'pay', 'accepted', 9);
INSERT INTO public.webhook_counters VALUES (0, 'forward_seconds', '', '0.01', 1);
INSERT INTO public.webhook_counters VALUES (0, 'forward_seconds', '', 'sum', 0.01096791999952984);
INSERT INTO public.webhook_counters VALUES (0, 'forwards', 'out', 'failed', 1);
INSERT INTO public.webhook_counters VALUES (0, 'outcomes', 'pay', 'applied', 5);
INSERT INTO public.webhook_counters VALUES (0, 'processing_seconds', '', '0.1', 1);
INSERT INTO public.webhook_counters VALUES (0, 'processing_seconds', '', '0.5', 2);
INSERT INTO public.webhook_counters VALUES (0, 'processing_seconds', '', 'sum', 1.121282);
INSERT INTO public.webhook_counters VALUES (29984685, 'forward_seconds', '', '0.01', 1);
INSERT INTO public.webhook_counters VALUES (29984685, 'forward_seconds', '', 'sum', 0.01096791999952984);
INSERT INTO public.webhook_counters VALUES (29984685, 'forwards', 'out', 'failed', 1);
INSERT INTO public.webhook_counters VALUES (29984685, 'outcomes', 'pay', 'applied', 5);
INSERT INTO public.webhook_counters VALUES (29984685, 'processing_seconds', '', '0.1', 1);
INSERT INTO public.webhook_counters VALUES (29984685, 'processing_seconds', '', '0.5', 2);
INSERT INTO public.webhook_counters VALUES (29984685, 'processing_seconds', '', 'sum', 1.121282);
INSERT INTO public.webhook_counters VALUES (0, 'handler_failures', 'pay', 'payment.paid', 3);
INSERT INTO public.webhook_counters VALUES (0, 'outcomes', 'pay', 'failed', 2);
INSERT INTO public.webhook_counters VALUES (29984685, 'handler_failures', 'pay', 'payment.paid', 3);
INSERT INTO public.webhook_counters VALUES (29984685, 'outcomes', 'pay', 'failed', 2);
INSERT INTO public.webhook_deliveries VALUES (1799081124520407693, '{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"done","x-webhook-timestamp":"1799081124"}', '\x7b22737065635f76657273696f6e223a2022323032342d30362d3031222c20226576656e745f6964223a2022646f6e65222c20226576656e745f74797065223a20227061796d656e742e70616964222c20227265736f757263655f6964223a20227231222c20226f636375727265645f6174223a2022323032362d30312d30315430303a30303a30302b30303a3030222c202264617461223a207b7d7d');
INSERT INTO public.webhook_deliveries VALUES (1799081124552145710, '{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"dead","x-webhook-timestamp":"1799081124"}', '\x7b22737065635f76657273696f6e223a2022323032342d30362d3031222c20226576656e745f6964223a202264656164222c20226576656e745f74797065223a20227061796d656e742e70616964222c20227265736f757263655f6964223a20227232222c20226f636375727265645f6174223a2022323032362d30312d30315430303a30303a30302b30303a3030222c202264617461223a207b7d7d');
INSERT INTO public.webhook_deliveries VALUES (1799081124569675956, '{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"forward-dead","x-webhook-timestamp":"1799081124"}', '\x7b22737065635f76657273696f6e223a2022323032342d30362d3031222c20226576656e745f6964223a2022666f72776172642d64656164222c20226576656e745f74797065223a20227061796d656e742e70616964222c20227265736f757263655f6964223a20227233222c20226f636375727265645f6174223a2022323032362d30312d30315430303a30303a30302b30303a3030222c202264617461223a207b7d7d');
INSERT INTO public.webhook_deliveries VALUES (1799081124604967433, '{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"quarantined","x-webhook-timestamp":"1799081124"}', '\x7b22737065635f76657273696f6e223a2022323039392d30312d3031222c20226576656e745f6964223a202271756172616e74696e6564222c20226576656e745f74797065223a20227061796d656e742e70616964222c20227265736f757263655f6964223a20227234222c20226f636375727265645f6174223a2022323032362d30312d30315430303a30303a30302b30303a3030222c202264617461223a207b7d7d');
INSERT INTO public.webhook_deliveries VALUES (1799081134654079257, '{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"chain-1","x-webhook-timestamp":"1799081134"}', '\x7b22737065635f76657273696f6e223a2022323032342d30362d3031222c20226576656e745f6964223a2022636861696e2d31222c20226576656e745f74797065223a20227061796d656e742e63726561746564222c20227265736f757263655f6964223a20227235222c20226f636375727265645f6174223a2022323032362d30312d30315430303a30303a30312b30303a3030222c202264617461223a207b7d7d');
INSERT INTO public.webhook_deliveries VALUES (1799081134830374639, '{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"chain-2","x-webhook-timestamp":"1799081134"}', '\x7b22737065635f76657273696f6e223a2022323032342d30362d3031222c20226576656e745f6964223a2022636861696e2d32222c20226576656e745f74797065223a20227061796d656e742e70656e64696e67222c20227265736f757263655f6964223a20227235222c20226f636375727265645f6174223a2022323032362d30312d30315430303a30303a30322b30303a3030222c202264617461223a207b7d7d');
INSERT INTO public.webhook_deliveries VALUES (1799081135248923340, '{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"chain-3","x-webhook-timestamp":"1799081135"}', '\x7b22737065635f76657273696f6e223a2022323032342d30362d3031222c20226576656e745f6964223a2022636861696e2d33222c20226576656e745f74797065223a20227061796d656e742e70616964222c20227265736f757263655f6964223a20227235222c20226f636375727265645f6174223a2022323032362d30312d30315430303a30303a30332b30303a3030222c202264617461223a207b7d7d');
INSERT INTO public.webhook_deliveries VALUES (1799081135332360695, '{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"failed","x-webhook-timestamp":"1799081135"}', '\x7b22737065635f76657273696f6e223a2022323032342d30362d3031222c20226576656e745f6964223a20226661696c6564222c20226576656e745f74797065223a20227061796d656e742e70616964222c20227265736f757263655f6964223a20227236222c20226f636375727265645f6174223a2022323032362d30312d30315430303a30303a30302b30303a3030222c202264617461223a207b7d7d');
INSERT INTO public.webhook_deliveries VALUES (1799081135385646140, '{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"solo","x-webhook-timestamp":"1799081135"}', '\x7b22737065635f76657273696f6e223a2022323032342d30362d3031222c20226576656e745f6964223a2022736f6c6f222c20226576656e745f74797065223a20227061796d656e742e70616964222c20227265736f757263655f6964223a20227237222c20226f636375727265645f6174223a2022323032362d30312d30315430303a30303a30302b30303a3030222c202264617461223a207b7d7d');
INSERT INTO public.webhook_deliveries VALUES (1799081144370933023, '{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"claimed","x-webhook-timestamp":"1799081144"}', '\x7b22737065635f76657273696f6e223a2022323032342d30362d3031222c20226576656e745f6964223a2022636c61696d6564222c20226576656e745f74797065223a20227061796d656e742e70616964222c20227265736f757263655f6964223a20227238222c20226f636375727265645f6174223a2022323032362d30312d30315430303a30303a30302b30303a3030222c202264617461223a207b7d7d');
INSERT INTO public.webhook_deliveries VALUES (1799081144416432805, '{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"received","x-webhook-timestamp":"1799081144"}', '\x7b22737065635f76657273696f6e223a2022323032342d30362d3031222c20226576656e745f6964223a20227265636569766564222c20226576656e745f74797065223a20227061796d656e742e736574746c6564222c20227265736f757263655f6964223a20227231222c20226f636375727265645f6174223a2022323032362d30312d30315430303a30303a30312b30303a3030222c202264617461223a207b7d7d');
INSERT INTO public.webhook_deliveries VALUES (1799081144428227267, '{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"chain-4","x-webhook-timestamp":"1799081144"}', '\x7b22737065635f76657273696f6e223a2022323032342d30362d3031222c20226576656e745f6964223a2022636861696e2d34222c20226576656e745f74797065223a20227061796d656e742e736574746c6564222c20227265736f757263655f6964223a20227235222c20226f636375727265645f6174223a2022323032362d30312d30315430303a30303a30342b30303a3030222c202264617461223a207b7d7d');
INSERT INTO public.webhook_destinations VALUES ('out', 2, NULL, NULL);
INSERT INTO public.webhook_events VALUES (4, 'pay', 'quarantined', 'payment.paid', 'r4', '2099-01-01', '2026-01-01 00:00:00+00', '2027-01-04 16:45:24.59156+00', 1799081124604967433, '25b4c9d03e3c3e7332551bf4f94b6e7c1031b0d052e880e1629846bb0be2d5a4', NULL, NULL, '1', '2027-01-04 16:45:24+00', 'fresh', 'quarantined', 'unknown_version', 'spec_version ''2099-01-01'' is not among the source''s spec_versions', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.webhook_events VALUES (1, 'pay', 'done', 'payment.paid', 'r1', '2024-06-01', '2026-01-01 00:00:00+00', '2027-01-04 16:45:24.505435+00', 1799081124520407693, '30933e820552105d6ce066416cc3140ef896102eecac321124e661d840a472e6', NULL, NULL, '1', '2027-01-04 16:45:24+00', 'fresh', 'processed', NULL, NULL, '2027-01-04 16:45:24.647157+00', 'each once out', NULL, 'payment', '', 'paid', NULL, '2026-01-01 00:00:00+00', NULL, 'applied', NULL, NULL);
INSERT INTO public.webhook_events VALUES (2, 'pay', 'dead', 'payment.paid', 'r2', '2024-06-01', '2026-01-01 00:00:00+00', '2027-01-04 16:45:24.539539+00', 1799081124552145710, 'ecf2306076b1908a8ef1296818086a2e84a521e62f7ec4de102dd760737422f9', NULL, NULL, '1', '2027-01-04 16:45:24+00', 'fresh', 'dead', NULL, 'RuntimeError: out of order', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.webhook_events VALUES (3, 'pay', 'forward-dead', 'payment.paid', 'r3', '2024-06-01', '2026-01-01 00:00:00+00', '2027-01-04 16:45:24.56696+00', 1799081124569675956, 'd966b73736b271b42198eab0d73fc6b9afe1327fb49c65df7fdfd55c895bd14a', NULL, NULL, '1', '2027-01-04 16:45:24+00', 'fresh', 'processed', NULL, NULL, '2027-01-04 16:45:24.935109+00', 'each once out', NULL, 'payment', '', 'paid', NULL, '2026-01-01 00:00:00+00', NULL, 'applied', NULL, NULL);
INSERT INTO public.webhook_events VALUES (5, 'pay', 'chain-1', 'payment.created', 'r5', '2024-06-01', '2026-01-01 00:00:01+00', '2027-01-04 16:45:34.646458+00', 1799081134654079257, 'af256ffd45b592018a87a6f64e3a1f99533eff423c8de2f1da7806da01207583', NULL, NULL, '1', '2027-01-04 16:45:34+00', 'fresh', 'processed', NULL, NULL, '2027-01-04 16:45:34.793818+00', 'each out', NULL, 'payment', '', 'created', NULL, '2026-01-01 00:00:01+00', NULL, 'applied', NULL, NULL);
INSERT INTO public.webhook_events VALUES (6, 'pay', 'chain-2', 'payment.pending', 'r5', '2024-06-01', '2026-01-01 00:00:02+00', '2027-01-04 16:45:34.827234+00', 1799081134830374639, '1a2818bae4e1b45a76d04b02a676bcd14835a37a9663240c77b6b615f3910bf7', NULL, NULL, '1', '2027-01-04 16:45:34+00', 'fresh', 'processed', NULL, NULL, '2027-01-04 16:45:35.213221+00', 'each out', NULL, 'payment', '', 'pending', NULL, '2026-01-01 00:00:02+00', NULL, 'applied', 'created', 'tier');
INSERT INTO public.webhook_events VALUES (7, 'pay', 'chain-3', 'payment.paid', 'r5', '2024-06-01', '2026-01-01 00:00:03+00', '2027-01-04 16:45:35.240117+00', 1799081135248923340, 'fc8331ad118d6800bb3db7a5eb2187eb412fa2185791419b39e1606d1c911538', NULL, NULL, '1', '2027-01-04 16:45:35+00', 'fresh', 'processed', NULL, NULL, '2027-01-04 16:45:35.297128+00', 'each once out', NULL, 'payment', '', 'paid', NULL, '2026-01-01 00:00:03+00', NULL, 'applied', 'pending', 'tier');
INSERT INTO public.webhook_events VALUES (8, 'pay', 'failed', 'payment.paid', 'r6', '2024-06-01', '2026-01-01 00:00:00+00', '2027-01-04 16:45:35.331157+00', 1799081135332360695, '0546c281daebc1ecfd323cae1ac39334107fee62f9330f7e7fc1fac131da8ac7', NULL, NULL, '1', '2027-01-04 16:45:35+00', 'fresh', 'failed', NULL, 'RuntimeError: out of order', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.webhook_events VALUES (9, 'pay', 'solo', 'payment.paid', 'r7', '2024-06-01', '2026-01-01 00:00:00+00', '2027-01-04 16:45:35.384225+00', 1799081135385646140, '729ccb10bd711ff565c88395f14f96966db04882f6d1319084540091f54475d1', NULL, NULL, '1', '2027-01-04 16:45:35+00', 'fresh', 'failed', NULL, 'TimeoutError: each ran past its time limit of 1 s', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.webhook_events VALUES (10, 'pay', 'claimed', 'payment.paid', 'r8', '2024-06-01', '2026-01-01 00:00:00+00', '2027-01-04 16:45:44.363016+00', 1799081144370933023, '50e583389aa5b84decf0de3d6b8c3f04d68718d693296892fd1b69676f07293a', NULL, NULL, '1', '2027-01-04 16:45:44+00', 'fresh', 'received', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.webhook_events VALUES (11, 'pay', 'received', 'payment.settled', 'r1', '2024-06-01', '2026-01-01 00:00:01+00', '2027-01-04 16:45:44.415408+00', 1799081144416432805, 'ae4473cd557025e2a7ee0e253def3f2a0393c5a52b7549740afbdc26860e6f92', NULL, NULL, '1', '2027-01-04 16:45:44+00', 'fresh', 'received', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.webhook_events VALUES (12, 'pay', 'chain-4', 'payment.settled', 'r5', '2024-06-01', '2026-01-01 00:00:04+00', '2027-01-04 16:45:44.426361+00', 1799081144428227267, 'e2e19ba428b0cf5f499b5995da860207ea296b4df14e218b90bb16efb65cfb3d', NULL, NULL, '1', '2027-01-04 16:45:44+00', 'fresh', 'received', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.webhook_firsts VALUES ('r1', 'pay', 'payment', 'once', 'done');
INSERT INTO public.webhook_firsts VALUES ('r3', 'pay', 'payment', 'once', 'forward-dead');
INSERT INTO public.webhook_firsts VALUES ('r5', 'pay', 'payment', 'once', 'chain-3');
INSERT INTO public.webhook_forward_attempts VALUES (1, 'out', '2027-01-04 16:45:24.948119+00', 'delivered', 200, '', NULL, 2.767);
INSERT INTO public.webhook_forward_attempts VALUES (3, 'out', '2027-01-04 16:45:24.978813+00', 'dead', 500, '', 'HTTP 500', 1.847);
INSERT INTO public.webhook_forward_attempts VALUES (5, 'out', '2027-01-04 16:45:35.222011+00', 'failed', 500, '', 'HTTP 500', 6.354);
INSERT INTO public.webhook_forwards VALUES (1, 1, 'out', 'r1', 'applied', NULL, 'paid', false, 'delivered', NULL, '2027-01-04 16:45:24.638129+00', '2027-01-04 16:45:24.950787+00');
INSERT INTO public.webhook_forwards VALUES (2, 3, 'out', 'r3', 'applied', NULL, 'paid', false, 'dead', 'HTTP 500', '2027-01-04 16:45:24.933967+00', '2027-01-04 16:45:24.979815+00');
INSERT INTO public.webhook_forwards VALUES (4, 6, 'out', 'r5', 'applied', 'created', 'pending', false, 'waiting', NULL, '2027-01-04 16:45:35.206361+00', NULL);
INSERT INTO public.webhook_forwards VALUES (3, 5, 'out', 'r5', 'applied', NULL, 'created', false, 'failed', 'HTTP 500', '2027-01-04 16:45:34.777557+00', NULL);
INSERT INTO public.webhook_forwards VALUES (5, 7, 'out', 'r5', 'applied', 'pending', 'paid', false, 'waiting', NULL, '2027-01-04 16:45:35.293498+00', NULL);
INSERT INTO public.webhook_heartbeats VALUES ('web', 'host:13197', '2027-01-04 16:45:24.464857+00');
INSERT INTO public.webhook_heartbeats VALUES ('web', 'host:13459', '2027-01-04 16:45:39.633931+00');
INSERT INTO public.webhook_heartbeats VALUES ('relay', 'host:13694', '2027-01-04 16:45:43.350993+00');
INSERT INTO public.webhook_heartbeats VALUES ('worker', 'host:13694', '2027-01-04 16:45:43.352887+00');
INSERT INTO public.webhook_heartbeats VALUES ('web', 'host:13696', '2027-01-04 16:45:44.337422+00');
INSERT INTO public.webhook_heartbeats VALUES ('web', 'host:13695', '2027-01-04 16:45:44.38153+00');
INSERT INTO public.webhook_outbox VALUES (5, 'out', 'forward', 'forward:out', '2027-01-04 16:45:34.777557+00', '2027-01-04 17:37:08.271492+00', false, NULL, 1, 0, false, false);
INSERT INTO public.webhook_outbox VALUES (8, '', 'batch', 'pay', '2027-01-04 16:45:35.339515+00', '2027-01-04 17:44:09.939411+00', false, NULL, 1, 0, false, false);
INSERT INTO public.webhook_outbox VALUES (9, '', 'solo', 'pay', '2027-01-04 16:45:35.386901+00', '2027-01-04 17:40:40.246427+00', false, NULL, 1, 0, false, false);
INSERT INTO public.webhook_outbox VALUES (10, '', 'batch', 'pay', '2027-01-04 16:45:44.381484+00', '2027-01-04 16:45:45.905058+00', false, 5925732950013514483, 0, 0, false, false);
INSERT INTO public.webhook_outbox VALUES (11, '', 'batch', 'pay', '2027-01-04 16:45:44.420765+00', '2027-01-04 16:45:54.427487+00', true, NULL, 0, 0, false, false);
INSERT INTO public.webhook_outbox VALUES (12, '', 'batch', 'pay', '2027-01-04 16:45:44.429683+00', '2027-01-04 16:45:54.436383+00', true, NULL, 0, 0, false, false);
INSERT INTO public.webhook_resources VALUES ('r1', 'pay', 'payment', '', 'paid', NULL, '2026-01-01 00:00:00+00', 'done', 503766283, '2027-01-04 16:45:24.625244+00');
INSERT INTO public.webhook_resources VALUES ('r3', 'pay', 'payment', '', 'paid', NULL, '2026-01-01 00:00:00+00', 'forward-dead', 503766283, '2027-01-04 16:45:24.933114+00');
INSERT INTO public.webhook_resources VALUES ('r5', 'pay', 'payment', '', 'paid', NULL, '2026-01-01 00:00:03+00', 'chain-3', 503766283, '2027-01-04 16:45:35.292089+00');
SELECT pg_catalog.setval('public.webhook_events_id_seq', 12, true);
SELECT pg_catalog.setval('public.webhook_forwards_id_seq', 5, true);
ALTER TABLE ONLY public.webhook_alembic_version
    ADD CONSTRAINT webhook_alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.webhook_alerts
    ADD CONSTRAINT webhook_alerts_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.webhook_counters
    ADD CONSTRAINT webhook_counters_pkey PRIMARY KEY (minute, name, source, label);
ALTER TABLE ONLY public.webhook_deliveries
    ADD CONSTRAINT webhook_deliveries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.webhook_destinations
    ADD CONSTRAINT webhook_destinations_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.webhook_events
    ADD CONSTRAINT webhook_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.webhook_fingerprints
    ADD CONSTRAINT webhook_fingerprints_pkey PRIMARY KEY (fingerprint, source);
ALTER TABLE ONLY public.webhook_firsts
    ADD CONSTRAINT webhook_firsts_pkey PRIMARY KEY (resource_id, source, lifecycle, handler);
ALTER TABLE ONLY public.webhook_forwards
    ADD CONSTRAINT webhook_forwards_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.webhook_heartbeats
    ADD CONSTRAINT webhook_heartbeats_pkey PRIMARY KEY (role, process);
ALTER TABLE ONLY public.webhook_holdovers
    ADD CONSTRAINT webhook_holdovers_pkey PRIMARY KEY (stage, delivery_id);
ALTER TABLE ONLY public.webhook_outbox
    ADD CONSTRAINT webhook_outbox_pkey PRIMARY KEY (event, destination);
ALTER TABLE ONLY public.webhook_pauses
    ADD CONSTRAINT webhook_pauses_pkey PRIMARY KEY (channel);
ALTER TABLE ONLY public.webhook_resources
    ADD CONSTRAINT webhook_resources_pkey PRIMARY KEY (resource_id, source, lifecycle, resource_attempt);
ALTER TABLE ONLY public.webhook_sweeps
    ADD CONSTRAINT webhook_sweeps_pkey PRIMARY KEY (stage);
CREATE INDEX webhook_actions_event ON public.webhook_actions USING btree (event);
CREATE INDEX webhook_attempts_event ON public.webhook_attempts USING btree (event);
CREATE INDEX webhook_events_delivery ON public.webhook_events USING btree (delivery_id);
CREATE UNIQUE INDEX webhook_events_identity ON public.webhook_events USING btree (event_id, source);
CREATE INDEX webhook_events_resource ON public.webhook_events USING btree (resource_id);
CREATE INDEX webhook_events_status ON public.webhook_events USING btree (status, id);
CREATE INDEX webhook_fingerprints_age ON public.webhook_fingerprints USING btree (signed_at) WHERE (signed_at IS NOT NULL);
CREATE INDEX webhook_forward_attempts_event ON public.webhook_forward_attempts USING btree (event);
CREATE INDEX webhook_forwards_chain ON public.webhook_forwards USING btree (chain, destination, id) WHERE (finished_at IS NULL);
CREATE INDEX webhook_forwards_dead ON public.webhook_forwards USING btree (chain, destination, status) WHERE (status = 'dead'::text);
CREATE UNIQUE INDEX webhook_forwards_identity ON public.webhook_forwards USING btree (event, destination);
CREATE INDEX webhook_forwards_status ON public.webhook_forwards USING btree (status, destination, id);
CREATE INDEX webhook_holdovers_age ON public.webhook_holdovers USING btree (stage, since, delivery_id);
CREATE INDEX webhook_outbox_due ON public.webhook_outbox USING btree (lane, channel, due_at, event);
CREATE INDEX webhook_resources_attempt ON public.webhook_resources USING btree (resource_attempt) WHERE (resource_attempt <> ''::text);
