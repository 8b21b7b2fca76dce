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
CREATE FUNCTION public.cluster_label(document json, key text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT coalesce(nullif(document->'spec'->>key, ''), document->'labels'->>key, '') $$;
CREATE FUNCTION public.in_scope(key text, namespaces text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT namespaces = '{*}' OR split_part(key, '/', 1) = ANY(namespaces) $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);
CREATE TABLE public.applications (
    id text NOT NULL COLLATE pg_catalog."C",
    policy text COLLATE pg_catalog."C",
    document json NOT NULL,
    generation bigint
);
CREATE TABLE public.audit (
    number bigint NOT NULL,
    created timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    resource text NOT NULL,
    outcome text NOT NULL,
    document json NOT NULL
);
ALTER TABLE public.audit ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.audit_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.bindings (
    subject text NOT NULL COLLATE pg_catalog."C",
    document json NOT NULL
);
CREATE TABLE public.clusters (
    name text NOT NULL COLLATE pg_catalog."C",
    identity text NOT NULL,
    ready boolean NOT NULL,
    sealed_credential bytea NOT NULL,
    document json NOT NULL
);
CREATE TABLE public.decisions (
    application text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    created timestamp with time zone DEFAULT now() NOT NULL,
    explanation json NOT NULL,
    document json NOT NULL
);
ALTER TABLE ONLY public.decisions ALTER COLUMN explanation SET COMPRESSION lz4;
ALTER TABLE ONLY public.decisions ALTER COLUMN document SET COMPRESSION lz4;
CREATE TABLE public.feed_entries (
    feed text NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    deleted timestamp with time zone
);
CREATE TABLE public.feeds (
    name text NOT NULL,
    head bigint DEFAULT 0 NOT NULL,
    floor bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.installation (
    singleton boolean DEFAULT true NOT NULL,
    id text NOT NULL,
    CONSTRAINT installation_singleton_check CHECK (singleton)
);
CREATE TABLE public.keys (
    purpose text NOT NULL,
    version smallint NOT NULL,
    sealed bytea NOT NULL
);
CREATE TABLE public.leases (
    service text NOT NULL,
    shard smallint NOT NULL,
    holder text,
    epoch bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.ledgers (
    cluster text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL
);
CREATE TABLE public.manifests (
    application text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    sealed bytea NOT NULL
);
CREATE TABLE public.placements (
    application text NOT NULL COLLATE pg_catalog."C",
    clusters text[] NOT NULL,
    document json NOT NULL,
    generation bigint
);
ALTER TABLE ONLY public.placements ALTER COLUMN document SET COMPRESSION lz4;
CREATE TABLE public.policies (
    id text NOT NULL COLLATE pg_catalog."C",
    profile text COLLATE pg_catalog."C",
    document json NOT NULL
);
CREATE TABLE public.removals (
    cluster text NOT NULL COLLATE pg_catalog."C",
    object text NOT NULL COLLATE pg_catalog."C",
    application text NOT NULL COLLATE pg_catalog."C",
    serial bigint NOT NULL,
    created timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.replicas (
    id text NOT NULL,
    service text NOT NULL,
    address text NOT NULL,
    token_hash bytea NOT NULL,
    expires timestamp with time zone NOT NULL,
    duty text DEFAULT 'working'::text NOT NULL,
    version text DEFAULT ''::text NOT NULL,
    keys text[] DEFAULT '{}'::text[] NOT NULL
);
CREATE TABLE public.reservations (
    cluster text NOT NULL COLLATE pg_catalog."C",
    application text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    document json NOT NULL
);
CREATE TABLE public.revisions (
    application text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    created timestamp with time zone DEFAULT now() NOT NULL,
    document json NOT NULL
);
CREATE TABLE public.rooms (
    cluster text NOT NULL COLLATE pg_catalog."C",
    document json NOT NULL
);
CREATE TABLE public.settings (
    key text NOT NULL COLLATE pg_catalog."C",
    document json NOT NULL
);
CREATE TABLE public.status_shards (
    shard smallint NOT NULL,
    observed timestamp with time zone DEFAULT '1970-01-01 00:00:00+00'::timestamp with time zone NOT NULL
);
CREATE TABLE public.statuses (
    application text NOT NULL COLLATE pg_catalog."C",
    shard smallint NOT NULL,
    state text NOT NULL,
    clusters text[] NOT NULL,
    desired bigint NOT NULL,
    ready bigint NOT NULL,
    unknown bigint NOT NULL,
    unplaced bigint NOT NULL,
    document json NOT NULL,
    updated timestamp with time zone DEFAULT now() NOT NULL,
    awaits_approval boolean DEFAULT false NOT NULL
);
ALTER TABLE ONLY public.statuses ALTER COLUMN document SET COMPRESSION lz4;
CREATE TABLE public.tokens (
    name text NOT NULL COLLATE pg_catalog."C",
    hash bytea NOT NULL,
    document json NOT NULL
);
INSERT INTO public._sqlx_migrations VALUES (1, 'schema', '2026-12-29 13:24:18.296486+00', true, '\xf5b8e51f977fba162e9a1b689d11c65a22df9dc463b4355aaf3c88f6090bf80abc953eb5f41154b8ede218f1a1a15f95', 31644482);
INSERT INTO public._sqlx_migrations VALUES (2, 'operations', '2026-12-29 13:24:18.328795+00', true, '\x6d0c51491c118515ec64cd84923d146225995a3506a953624188262371176b2b36cb86bb4110936285efec3080149f1a', 9656175);
INSERT INTO public._sqlx_migrations VALUES (3, 'fleet questions', '2026-12-29 13:24:18.338789+00', true, '\x2bc65f858f4c4fdfdfe5400aa013712fadac601f21b2ad97337333f368c6c795613dc64675bb0691934766785232f7d3', 3385056);
INSERT INTO public._sqlx_migrations VALUES (4, 'compression', '2026-12-29 13:24:18.342515+00', true, '\x38a31f123d6ac00afd0fb254c5aa610507820d4296ca06caa8d71bbb2efe0da3cff3f1fa0efe491dfc52c72f5cfdaca7', 1621866);
INSERT INTO public.applications VALUES ('default/web', 'default/web', '{"id":"default/web","uid":"66eacc2efeb7e003325b158d92343c2b","generation":2,"revision":1,"policy":"web","replicas":{"apps/Deployment/default/web":12},"scaled":["apps/Deployment/default/web"],"createTime":"2026-12-29T13:24:19.265382868Z","updateTime":"2026-12-29T13:24:20.543000425Z","deleteTime":null,"changes":[[1,{"kind":"Created","message":"created","actor":"admin"}],[2,{"kind":"Scaled","message":"Deployment/web scaled from 9 to 12","actor":"admin"}]],"trace":{"parent":"00-d7c067918170917b88ca7d55b4d0c10f-495dd74560b104bf-01","time":"2026-12-29T13:24:20.543000425Z"}}', 2);
INSERT INTO public.applications VALUES ('default/settings', NULL, '{"id":"default/settings","uid":"3417a65d3daf275d12c15fb82ba6e8b6","generation":2,"revision":2,"policy":null,"replicas":{},"scaled":[],"createTime":"2026-12-29T13:24:20.867477296Z","updateTime":"2026-12-29T13:24:20.989753702Z","deleteTime":null,"changes":[[1,{"kind":"Created","message":"created","actor":"admin"}],[2,{"kind":"Updated","message":"ConfigMap/settings changed, Secret/settings changed","actor":"admin"}]],"trace":{"parent":"00-5bd021d827f30132b0058b73bf26f1bd-739e4ea492a026d8-01","time":"2026-12-29T13:24:20.989753702Z"}}', 2);
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-29 13:24:19.124221+00', 'admin', 'clusters/eu-1', 'OK', '{"time":"2026-12-29T13:24:19.123445332Z","actor":"admin","method":"ClusterService/CreateCluster","resource":"clusters/eu-1","detail":"","validateOnly":false,"outcome":"","traceId":"86a811d13026f62a9534826f0dfc0aae"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-29 13:24:19.1507+00', 'admin', 'clusters/us-1', 'OK', '{"time":"2026-12-29T13:24:19.150020725Z","actor":"admin","method":"ClusterService/CreateCluster","resource":"clusters/us-1","detail":"","validateOnly":false,"outcome":"","traceId":"27bf795e9147d43e2246de2dad18f750"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (3, '2026-12-29 13:24:19.195994+00', 'admin', 'clusters/ap-1', 'OK', '{"time":"2026-12-29T13:24:19.193549752Z","actor":"admin","method":"ClusterService/CreateCluster","resource":"clusters/ap-1","detail":"","validateOnly":false,"outcome":"","traceId":"b44c4734be6d601ef5f45674d6c368ed"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (4, '2026-12-29 13:24:19.23991+00', 'admin', 'namespaces/default/applications/web', 'OK', '{"time":"2026-12-29T13:24:19.239750039Z","actor":"admin","method":"ApplicationService/ApplyApplication","resource":"namespaces/default/applications/web","detail":"","validateOnly":false,"outcome":"","traceId":"932a546f81e1911144951f1d0aeffecd"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (5, '2026-12-29 13:24:19.666847+00', 'admin', 'tokens/dashboard-1092d563', 'OK', '{"time":"2026-12-29T13:24:19.66663149Z","actor":"admin","method":"AccessService/CreateToken","resource":"tokens/dashboard-1092d563","detail":"viewer:*","validateOnly":false,"outcome":"","traceId":"53718c1fb6c7386864293edf6823e6c7"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (6, '2026-12-29 13:24:20.53956+00', 'admin', 'namespaces/default/applications/web', 'OK', '{"time":"2026-12-29T13:24:20.539166649Z","actor":"admin","method":"ApplicationService/ScaleApplication","resource":"namespaces/default/applications/web","detail":"to 12","validateOnly":false,"outcome":"","traceId":"d7c067918170917b88ca7d55b4d0c10f"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (7, '2026-12-29 13:24:20.776414+00', 'admin', 'clusters/ap-1', 'OK', '{"time":"2026-12-29T13:24:20.776220603Z","actor":"admin","method":"ClusterService/UpdateCluster","resource":"clusters/ap-1","detail":"","validateOnly":false,"outcome":"","traceId":"0267b45c0a2541e0a2cd65224a085af2"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (8, '2026-12-29 13:24:20.829743+00', 'admin', '', 'OK', '{"time":"2026-12-29T13:24:20.829477539Z","actor":"admin","method":"ControlService/UpdateControls","resource":"","detail":"retention","validateOnly":false,"outcome":"","traceId":"f9b0339c4cb9d91f1e0d577bba8c6569"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (9, '2026-12-29 13:24:20.864042+00', 'admin', 'namespaces/default/applications/settings', 'OK', '{"time":"2026-12-29T13:24:20.863872309Z","actor":"admin","method":"ApplicationService/ApplyApplication","resource":"namespaces/default/applications/settings","detail":"","validateOnly":false,"outcome":"","traceId":"b1fdd9dc35ff91771d29e40b4dd4ca05"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (10, '2026-12-29 13:24:20.984204+00', 'admin', 'namespaces/default/applications/settings', 'OK', '{"time":"2026-12-29T13:24:20.983846344Z","actor":"admin","method":"ApplicationService/ApplyApplication","resource":"namespaces/default/applications/settings","detail":"","validateOnly":false,"outcome":"","traceId":"5bd021d827f30132b0058b73bf26f1bd"}');
INSERT INTO public.clusters VALUES ('eu-1', '8395472a-4bb3-46af-b675-4684ca8f0128', true, '\x01f43aa78c9cb4b759c8e2f309871108168bf32490975ba31dac5f8918e2ad2c14b06f4ea02a5b195dd234eceee11737a95e04f11e02d4326b464b995bc5c95a1758dbfb835ae65af185a5316371738ca3bad0d15343e5b693370aaff6289f84e64ec75b1249de84c414f801bc0d3463697a216039197e86210d901805968b805ea377b350e9909bc3bfa16b857bcd2fa73bb650508280007476d47f4bb7710f08f4d946bf35cb305024bd07f6c01d8b645cc616a53d11c2278b63b38727d2f3016b085694642f8980eab1d63646e55b584b8557846ba6d1ccce31f5bba326b40e4ee9364179802d89aab9a0dbf67f1e71d39bb8d0876b86c5ade820aeea07e9f03f1f816cbbc450df1bc3ecf5827020eb2e9c8eddb3d4e0c991d8d443521be8ac31551bf2f02af659f91a151d49963aeead66e9c8d9e87561a6b2d56e1df59c2ed7e56001eb3486e16f741c57957cb2748b4d2cb3cac3d1172f09c9ca1833498b5c19e0c80e1b14a763bf939f821619fcf5c9157cbb45f618e8c24e2fa33775c18fdd538d6fdb3e8a34e28c62144e4ed13ac43a113e971491fdd9bbd8728fcd5e9f5a49828adbe0bd0720a1abb4ad45340417b6b1c208dfe5e94ec10d71430851d6d81a92139ca161af07f7157d636e007e0587b52040a8337c1424d99b3ea285f464756f770feb3e3451c9acef904611602c2820e493fa780c595d81551bc80ec3315e36463f402d5c8e1c169a085efadde4145624083ece304ac227676422881588352bb176e6992550198cb122077f3f41508b8679f4bff024833b7953f4851024bf13743202d78f8dbba1f1ff5bb20f91e9b82ac65b5e0e758e2318ee35e2fd98de0e1783478654d646d65dc661c28cdc31fdd3796da7e4e69e38dea4f6e6885ef64bd907303bd296564836306eb30a7c132ced6d56caee0e6e5cc96236d6cbecc94a2f0be7f609766ba0f4f4068d454af11dc4e086ce1789be09459531447b57e016e5eea0074ea2c7f503fb572a7e2a0033100f03b2704c72e3cc154d35de1c37fd0f3452b17ed0be4dac2081abe977e197d5b27857df944c08e2c1d5de55288f4b226b9506bf40ac983cbab5cdea0e90f05c2d97dda9298380a77b066e6f26bf40be03cce24789e5a48e7214f97f84f0adcbcfb3406db10944b04997d0edcf3aac4eaed5befeb975c2dd4e552cda886246c0267c7947f11e71e6895d0fd1a9a59f2bf368c3bf419ecd7a9697339608c4d966c175b6c54fb838abebbe46bef05805703f8f031eb903577e795c3d9406ebbe622843aa18d7aa4378', '{"name":"eu-1","labels":{},"spec":{"provider":"aws","region":"eu-west-1","zones":[],"taints":[],"networks":[],"elastic":false},"server":"https://127.0.0.1:29649","generation":1,"createTime":"2026-12-29T13:24:19.12513819Z","updateTime":"2026-12-29T13:24:19.12513819Z","health":{"ready":true,"message":"","since":"2026-12-29T13:24:19.13167717Z","kubernetesVersion":"v1.34.3"}}');
INSERT INTO public.clusters VALUES ('us-1', '75ddbcf4-2bc2-4779-b71b-c1c3d11525d0', true, '\x01d9bf600a229f20b19c685ba5621a84fe799fbcbf179e61b9d3092f62b836ce5bf71fc3ef9aa3e2a7d0087ff19cc2b78975e8aabd463b1f23095000c115fd68b4b8bd09ae21be1f4e32d3e409d6f0ad8e021ba0ffed72d0a2ffcc4ec9668df3e70a2eaefc2da131cc7c6678f654040277d2b9c06a4168364871be096c82856cfbb9c079db73429c56c0bd4e25c58f595e0bf053d968d397511d8722a5d8d9fac8e79c11e6b16bb889bd4688947e3acc797fa9384efe927bcd77583f1cb0f1215a5ca0506a33762415caaf8cdd81bd65c800f2258a4e0056e7fc91fe999f112b53fa835d3f1c9e65290e35531311cbac41c8afac21b6889df35d343789bd8ce1c54c74606865c53eb210b9684e75983152e34ff18ffe8a98ddbc224604f58e097a9f32ad33858e5fdffbb07a0cd57283e0f5bd05726d74a4767912794857376e57570fcab7256383c8dc7b34c3f8badd61bcfe31e6a1cf326da51b160186a3377fa957f7cce4dbdf2ed7dd8590250fe546eec4ff06e6090488dc574fad5de7e7b9dedbf8feef666f336978678594fa54ab57d6bd0ac4a0202e8fdcf10ae9701800047f74b4884ecc955d2a4414d10847639d4d97431ce00de1e3c1ced20a80cf89c849c5430c2f774e70d018aa8e91554c144bb68455a5f11099d9d6a7ab15b2e0c99300dc882cbfc3bf02e7c3f2c766638f05df41c31db898417dd5a9e9ab79e8f2f2eb4ff146099d217abefb1cddfa864b751defa2091a0440a2547050ef4bd1b7b30f4ca31a238527be8df2fd517d7fef57dccd5f146dfca32b6de527afc28a7ecf75047f207073b0fe7f3befad0ae90ed30e538cfe843af1446167ebb2da0f2b5b0ae09bf22e3ec2ff0702798113b1a6a482a31637a9ebb0d6d24e2dd042ba60ab9c61cd4a525c3e9573a07b4d9e7d6849341ac808b0e1ef26a67a8aaeec53d42e16bf75199dbd47f620a4fb5deee55d3513a874d72f03c327701e42af621fb6be99bfdf5f6620a1651aca33d86b933ad2d29cb0a8edee759f5dfdd45a0f3d98e14fc7cc66197cb8dc0bce84f447e0636a72021aa2c16ca2ee705e444667a7cdae166d9b6941df48279f773cec9686e724d954eb72928d9ff1d9f670f22b17e41a88fbb1dc23bbbc4b0a457c917411fde2a256bfdd12733de8e2e085371764e4159f2449ffbd8f28720a268b6cb55c73f46fcb3f62818be1d6a39cba2705cf2afbcd34d41b749aacc1562a1a5bfc70be809dd6460905e06743d58f9fe2acc1270802469f3f89453966046685696bbbed47c1deb82cdcb753a0f9be46', '{"name":"us-1","labels":{},"spec":{"provider":"aws","region":"us-east-1","zones":[],"taints":[],"networks":[],"elastic":false},"server":"https://127.0.0.1:21031","generation":1,"createTime":"2026-12-29T13:24:19.151324976Z","updateTime":"2026-12-29T13:24:19.151324976Z","health":{"ready":true,"message":"","since":"2026-12-29T13:24:19.160182355Z","kubernetesVersion":"v1.34.3"}}');
INSERT INTO public.clusters VALUES ('ap-1', '803bc5db-1b83-459f-be57-a786671473c5', true, '\x0121a9dac6c317746b796874c71d001be5332a86306f321a7d5ad1e6d949a2622e8f58054302686e36787c8d0e753c8ca64883577b72a58046b30da1b0822b9a02a6748a57c7259fb0b26461b3431b811d4e38484b2429e469bc794e3fb4b8b05533e2e4c4757715f25fe6c27562654b5633c7cad35505f8ec8f03af3d47c19a5f25cca04a9d0d76309623429e60367def97864986a244f11b2624e5d720b404008c288a6f9c6188498ed85c7e41ef57d568c68779fdcf2184119f976591e37d56bf138d7a590fa9e6f512f46b29e3c177cd414d097ab708126cae666a01e087e76644ed1fa428c9e9117f39d8a66dfc1043cfca04b13dfd46511dfb3ef70532745215bce57b11b7d32ef331def14aadc4da421a3ed9454dc05e794acfbed1660e59076c80af6460eacf196ee6b03785ae6d3be0950ab9c40282832e0190d25949842a579db98932fd85a425eda67ac76ccc814fd7a197a01b087cff24da99e9b75f405d1007d8acd0bac47259483a828b9a668ea4f97da1dd82f14928d233e3b9f3e362b43b9aa4b36fc4d126a184057f58cb8ca0748696227258fce3e4d72eeea167a055ae322c4c0cda3dfae051a5e4467f608a2925d2592f0477356768fc65114664d18cd0876df78d05bd2adc676747f8cf253c25f21c68954277fed0e1aa905043e19fb947b85dd8bbed01b62f4b54a6289ef34bc9e29beff63f05794119b0957cdc0306d7b01782421cca325c2b96eec08802984c276e96bc4a31dca79b11007ee2896d646665feac6e27007308469fed063529b702a9c6d547b8647b0da9ab02af8e0d45779e1dcaf269607304834482fdb3f9232b96848b15f1b80480970dd856c6f80a1ddebadddd7bee7a8c1469283832b5cd6914cd0c9776656f87d3c23137195571bd371cbec21b92e01fe3d1037e9a3ef3008a12e7e75c684a06fb736be4ab7e3a1351419d76e8d1e23065d303c31ca41265b486a3f21247012133f0c0375f4ff1ef7f098ec0ba80660b4078c80a4d78a47210d92c8a77b7bc46dfb7128d8bb75787b9435b3f2d9e191bf5429faebae51e9cd5680efb2d20454657c9e24fd101e5b47786881ee4ab09e71dd72c24f45658195d15ae7bb25d8e1b96e073a127a889f390ae1f0c7de2404b284c9f797a3b68229889781931974a979263c741a86979ce59a3841016ead5a0669caa1dafd4ac342a7f9a401ea49434d0013e2de510962a0233b7220dd3391be1a3188bf727563f9ee9b25f8f6a24dffaaa32ea1e38fb74f5d267f8df4a42f7fb35a47e6e0462adb61170c99c', '{"name":"ap-1","labels":{},"spec":{"provider":"gcp","region":"asia-east1","zones":[],"taints":[{"key":"dedicated","value":"batch","effect":"NoSchedule"}],"networks":[],"elastic":false},"server":"https://127.0.0.1:29331","generation":2,"createTime":"2026-12-29T13:24:19.196576177Z","updateTime":"2026-12-29T13:24:20.785757214Z","health":{"ready":true,"message":"","since":"2026-12-29T13:24:19.210918523Z","kubernetesVersion":"v1.34.3"}}');
INSERT INTO public.decisions VALUES ('default/web', 1, '2026-12-29 13:24:19.310277+00', '{"notes":[],"verdicts":[{"clusters":["eu-1"],"rule":"Chosen","message":"it gets 6 replicas","workloads":[{"workload":"apps/Deployment/default/web","replicas":6,"room":48,"weight":2,"score":28,"scores":{"BalancedResourceAllocation":9,"InterPodAffinityPriority":0,"LeastRequestedPriority":9,"NodeAffinityPriority":0,"TaintTolerationPriority":10},"nodes":3}]},{"clusters":["us-1"],"rule":"Chosen","message":"it gets 3 replicas","workloads":[{"workload":"apps/Deployment/default/web","replicas":3,"room":48,"weight":1,"score":28,"scores":{"BalancedResourceAllocation":9,"InterPodAffinityPriority":0,"LeastRequestedPriority":9,"NodeAffinityPriority":0,"TaintTolerationPriority":10},"nodes":3}]},{"clusters":["ap-1"],"rule":"Preferences","message":"the preferences give it none of Deployment/web","workloads":[{"workload":"apps/Deployment/default/web","replicas":0,"room":48,"weight":0,"score":28,"scores":{"BalancedResourceAllocation":9,"InterPodAffinityPriority":0,"LeastRequestedPriority":9,"NodeAffinityPriority":0,"TaintTolerationPriority":10},"nodes":3}]}]}', '{"number":1,"parent":null,"generation":1,"revision":1,"cause":{"kind":"Created","message":"created","actor":"admin"},"time":"2026-12-29T13:24:19.300406745Z","target":{"clusters":["eu-1","us-1"],"workloads":{"apps/Deployment/default/web":{"requested":9,"replicas":{"eu-1":6,"us-1":3},"unplaced":0,"basis":"24510f9952dfdee7"}},"shortfalls":[]}}');
INSERT INTO public.decisions VALUES ('default/web', 2, '2026-12-29 13:24:20.560066+00', '{"notes":[],"verdicts":[{"clusters":["eu-1"],"rule":"Chosen","message":"it gets 8 replicas","workloads":[{"workload":"apps/Deployment/default/web","replicas":8,"room":48,"weight":2,"score":28,"scores":{"BalancedResourceAllocation":9,"InterPodAffinityPriority":0,"LeastRequestedPriority":9,"NodeAffinityPriority":0,"TaintTolerationPriority":10},"nodes":3}]},{"clusters":["us-1"],"rule":"Chosen","message":"it gets 4 replicas","workloads":[{"workload":"apps/Deployment/default/web","replicas":4,"room":48,"weight":1,"score":28,"scores":{"BalancedResourceAllocation":9,"InterPodAffinityPriority":0,"LeastRequestedPriority":9,"NodeAffinityPriority":0,"TaintTolerationPriority":10},"nodes":3}]},{"clusters":["ap-1"],"rule":"Preferences","message":"the preferences give it none of Deployment/web","workloads":[{"workload":"apps/Deployment/default/web","replicas":0,"room":48,"weight":0,"score":28,"scores":{"BalancedResourceAllocation":9,"InterPodAffinityPriority":0,"LeastRequestedPriority":9,"NodeAffinityPriority":0,"TaintTolerationPriority":10},"nodes":3}]}]}', '{"number":2,"parent":1,"generation":2,"revision":1,"cause":{"kind":"Scaled","message":"Deployment/web scaled from 9 to 12","actor":"admin"},"time":"2026-12-29T13:24:20.554323489Z","target":{"clusters":["eu-1","us-1"],"workloads":{"apps/Deployment/default/web":{"requested":12,"replicas":{"eu-1":8,"us-1":4},"unplaced":0,"basis":"24510f9952dfdee7"}},"shortfalls":[]}}');
INSERT INTO public.decisions VALUES ('default/settings', 1, '2026-12-29 13:24:20.883253+00', '{"notes":[],"verdicts":[{"clusters":["eu-1","us-1"],"rule":"Chosen","message":"it meets the policy"},{"clusters":["ap-1"],"rule":"Taints","message":"its taint dedicated=batch:NoSchedule is not tolerated"}]}', '{"number":1,"parent":null,"generation":1,"revision":1,"cause":{"kind":"Created","message":"created","actor":"admin"},"time":"2026-12-29T13:24:20.878558598Z","target":{"clusters":["eu-1","us-1"],"workloads":{},"shortfalls":[]}}');
INSERT INTO public.decisions VALUES ('default/settings', 2, '2026-12-29 13:24:21.002174+00', '{"notes":[],"verdicts":[{"clusters":["eu-1","us-1"],"rule":"Chosen","message":"it meets the policy"},{"clusters":["ap-1"],"rule":"Taints","message":"its taint dedicated=batch:NoSchedule is not tolerated"}]}', '{"number":2,"parent":1,"generation":2,"revision":2,"cause":{"kind":"Updated","message":"ConfigMap/settings changed, Secret/settings changed","actor":"admin"},"time":"2026-12-29T13:24:20.998680992Z","target":{"clusters":["eu-1","us-1"],"workloads":{},"shortfalls":[]}}');
INSERT INTO public.feed_entries VALUES ('clusters', 'eu-1', 1, NULL);
INSERT INTO public.feed_entries VALUES ('clusters', 'us-1', 2, NULL);
INSERT INTO public.feed_entries VALUES ('applications', 'default/web', 2, NULL);
INSERT INTO public.feed_entries VALUES ('placements', 'default/web', 2, NULL);
INSERT INTO public.feed_entries VALUES ('statuses', 'default/web', 10, NULL);
INSERT INTO public.feed_entries VALUES ('clusters', 'ap-1', 4, NULL);
INSERT INTO public.feed_entries VALUES ('settings', 'controls', 1, NULL);
INSERT INTO public.feed_entries VALUES ('applications', 'default/settings', 4, NULL);
INSERT INTO public.feed_entries VALUES ('placements', 'default/settings', 4, NULL);
INSERT INTO public.feed_entries VALUES ('statuses', 'default/settings', 14, NULL);
INSERT INTO public.feeds VALUES ('clusters', 4, 0);
INSERT INTO public.feeds VALUES ('settings', 1, 0);
INSERT INTO public.feeds VALUES ('applications', 4, 0);
INSERT INTO public.feeds VALUES ('placements', 4, 0);
INSERT INTO public.feeds VALUES ('statuses', 14, 0);
INSERT INTO public.installation VALUES (true, 'be9184279f69');
INSERT INTO public.keys VALUES ('sealing', 1, '\x01aee80e907348a3d793a8bebe54527e74acce9ddbb9059afd2ba42e63b7c4d24cfe0f7c88776d6bef45f0c6901a7f31b2438cf2665ec33ec22b315391');
INSERT INTO public.keys VALUES ('digests', 1, '\x01708ff468deb61c2decf7d1fef582472605e41ae02b1523fc06947f212a7b7acc778d21f1d8e64f750975d8f07cbd8d343054f32ceb84a1ba2f6cd9a8');
INSERT INTO public.leases VALUES ('cluster-watcher', 4, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 0, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 10, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 6, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 14, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 13, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 2, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 11, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 9, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 7, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 15, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 12, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 3, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 1, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 5, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 8, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('planner', 54, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 29, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 4, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 34, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 51, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 0, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 52, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 63, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 10, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 35, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 45, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 6, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 39, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 36, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 31, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 50, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 60, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 14, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 22, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 59, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 13, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 2, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 16, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 62, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 44, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 11, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 42, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 41, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 46, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 40, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 43, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 53, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 32, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 9, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 7, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('reconciler', 54, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 29, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 4, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 34, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 51, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 0, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 52, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 63, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 10, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 35, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 45, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 6, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 39, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 36, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 31, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 50, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 60, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 14, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 22, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 59, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 13, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 2, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 16, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 62, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 44, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 11, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 42, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 41, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('cluster-watcher', 54, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 29, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 34, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 51, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 52, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 63, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 35, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 45, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 39, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 36, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 31, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 50, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 60, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 22, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 59, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 16, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 62, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 44, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 42, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 41, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 46, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 40, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 43, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 53, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 32, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 38, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 48, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 26, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 57, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 24, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 61, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 19, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 25, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 30, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 21, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 49, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 47, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 17, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 37, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 28, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 20, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('reconciler', 46, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 40, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 43, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 53, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 32, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 9, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 7, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 38, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 15, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 48, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 26, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 12, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 57, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 24, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 61, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 19, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 25, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 30, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 21, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 49, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 47, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 3, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 17, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 37, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 28, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 20, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 33, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 1, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 5, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 18, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 55, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 27, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 23, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 56, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 58, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('reconciler', 8, '5c343ee29937d227', 1798550658600);
INSERT INTO public.leases VALUES ('status-aggregator', 54, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 29, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 4, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 34, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 51, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 0, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 52, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 63, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 10, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 35, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 45, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 6, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 39, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 36, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 31, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 50, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 60, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 14, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 22, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 59, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 13, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 2, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 16, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 62, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 44, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 11, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 42, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 41, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 46, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 40, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 43, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 53, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 32, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 9, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 7, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 38, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 15, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 48, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 26, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 12, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 57, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 24, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 61, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 19, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 25, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 30, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 21, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 49, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 47, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 3, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 17, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 37, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 28, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 20, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 33, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 1, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 5, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 18, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 55, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 27, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 23, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 56, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 58, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('status-aggregator', 8, 'bd714e3556b0a056', 1798550658639);
INSERT INTO public.leases VALUES ('cluster-watcher', 33, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 18, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 55, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 27, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 23, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 56, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('cluster-watcher', 58, '3682c01119ea6cb3', 1798550658752);
INSERT INTO public.leases VALUES ('planner', 38, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 15, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 48, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 26, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 12, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 57, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 24, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 61, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 19, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 25, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 30, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 21, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 49, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 47, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 3, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 17, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 37, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 28, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 20, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 33, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 1, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 5, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 18, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 55, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 27, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 23, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 56, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 58, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.leases VALUES ('planner', 8, '813a1e21b78a053b', 1798550658855);
INSERT INTO public.ledgers VALUES ('eu-1', 3);
INSERT INTO public.ledgers VALUES ('us-1', 3);
INSERT INTO public.manifests VALUES ('default/web', '2e577dd553db9a94bf1c4c2ab962643d', '\x017e35e4df72fb4e2b498895e7f473ceea3c6d75a11f9f0ae7648b6281b07a81892855895196e9e64b32a74e9ae8c06014fc67e83b2bed8995ec6d294f53e0c2572dfc7aa0d95c3bec5325c0bac84fe261db33c50a3eefee121d7b1c1fff847415e6b7843700e91308464d4de3bd6b9906c08f05ad148c12c2786c66f7972a74be06e283486d68b9508665260d26d9f107bfca2762f1963e0a258765c48dabaf22ee78d9cae7b42e29a4aba3eb699250a76f7958c49539dcb430cdcf39ed201eeb8160554031b1488cf33f1f369cfda936fdad2cdb8b971f952d79439f630c3138d770a21bd97957c22555f8dc4b600920f52419950e762fd41ae8f380ac2c1c636de25a6be8ad821c6b09ca5552a752524ac85a14dc7cb1516848d75fa6aa827b2c4826149f77b30a3ab5e6024fdbcefe4734cb99b83820975c1e77df953db58eb1bb0ef2a463ac07bd43ceffe8531b6f568becd79f048a482b08ca16e5b91b89e8ba602128cae2729ef7084c557691');
INSERT INTO public.manifests VALUES ('default/web', 'f5cfe743031bb0d2e4c3c60103b7a623', '\x014274416f3ed2df8c557e9be96d04bf0d0c493ac8ea1fc37ce3b5476fe40d6a1dcda7c6dfd5c388f5c7b574ce07c3ada6f60c39e8f22317f0c4ef4cf0fde469b7afbb5e2256db693dde7df413b6a792bef24d466c06c7d704d23ffd5ad95575682b4ade07982e04babd2551752f95599b15e1f3e802fc9447faffd624429bdb94b6f6a540f0b4791f9a5042dee2cbb115caeddd9d9304ad38e52da2e524045b06742e4f636b17378d');
INSERT INTO public.manifests VALUES ('default/settings', '4380aef72e3442afed35893639c0f33d', '\x0199b6d6853df3e5b3297c9db519e4298713c0c69bb10c2a86db0c4aa171e2224323de1e3a929ab227803353b7110c9448f0d977be0fb7708c2f595afbc222ab19ccea21a54816e767f22f4a82b4eaec3fe42ab68c0110cf004ca950594c78c6a81e78ec198481fbc7c17ac944281eac620da2c646cb09b6792288c28cbdb74e745e4f1fc340789e94e2b98e049750fddbadeb8cb56608');
INSERT INTO public.manifests VALUES ('default/settings', 'f13f1b9e0305aeb8e8821c41b327758e', '\x01d8e94e672a543dc7a640af18a742214f103631c287956c54dfacb6253ae8139a8e1588bbb6fc8d69582d061a2aa192713c957f7620603cea2b222c499a4db1a03d209eb0045b33873a8cb3d6288a076c226ef142583d144ab454559fca9e49306bddd99da98b61a53abf19991a6b7cbcb4fbcf375e4d440784ee970709bc9d8a904d59b18deba04b2113695cd6e81776');
INSERT INTO public.manifests VALUES ('default/settings', '230af0ce7cddd695a6df2af627d900ad', '\x01394ee83e52e5ce2106eb5059b6cb7c5dfc64f32b552a35152283b605178a0465c8dea04b475fa78a70cccb4a45e17e4941fabd1f9236ce5db12335e89c3a557dcc99c8904306ec7e9fa5e7b61de77bc0d6c38436f6ddf3024918b0492666954f443cfd5698381fe96391a692e88d5425eef5925a5e6825537dd203a4f08df1355063c06711091bd0b8fddc88b65d0143cd');
INSERT INTO public.manifests VALUES ('default/settings', 'e097e4a9529e1a55b51deae3dee0c175', '\x0197f8cc8e3f2acf3316200a670aca353ff36f75dbd9c4f91d5e50da42b89898ad2aaf838e4e9741117745d814cccfbf6fbad44a108cb0315444d7fb17938626fb36b2d5d47e4323007a0d6cfe52ca2de95c7e62002d05384fb3e26fc59de33e82449b64a855381bb1f6d70d0228dd6286965b56e7bc6bd960f928913b8a9071b88f36425d7966acf05305f65a7fbc7668524aca009a8295');
INSERT INTO public.placements VALUES ('default/web', '{eu-1,us-1}', '{"application":"default/web","uid":"66eacc2efeb7e003325b158d92343c2b","generation":2,"deleting":false,"decision":{"number":2,"parent":1,"generation":2,"revision":1,"cause":{"kind":"Scaled","message":"Deployment/web scaled from 9 to 12","actor":"admin"},"time":"2026-12-29T13:24:20.554323489Z","target":{"clusters":["eu-1","us-1"],"workloads":{"apps/Deployment/default/web":{"requested":12,"replicas":{"eu-1":8,"us-1":4},"unplaced":0,"basis":"24510f9952dfdee7"}},"shortfalls":[]}},"assignments":{"serial":1798550660554,"lineage":{"first":1798550659300,"recent":[1798550659300,1798550660554]},"released":1,"revisions":[{"number":1,"objects":[{"key":"/Service/default/web","version":"v1","digest":"f5cfe743031bb0d2e4c3c60103b7a623"},{"key":"apps/Deployment/default/web","version":"v1","digest":"2e577dd553db9a94bf1c4c2ab962643d"}]}],"clusters":{"eu-1":{"serial":1798550660554,"revision":1,"workloads":{"apps/Deployment/default/web":{"assigned":8,"target":8}}},"us-1":{"serial":1798550660554,"revision":1,"workloads":{"apps/Deployment/default/web":{"assigned":4,"target":4}}}}},"updateTime":"2026-12-29T13:24:20.554323489Z","trace":{"parent":"00-d7c067918170917b88ca7d55b4d0c10f-02dfae7705c50eaf-01","time":"2026-12-29T13:24:20.543000425Z"}}', 2);
INSERT INTO public.placements VALUES ('default/settings', '{eu-1,us-1}', '{"application":"default/settings","uid":"3417a65d3daf275d12c15fb82ba6e8b6","generation":2,"deleting":false,"decision":{"number":2,"parent":1,"generation":2,"revision":2,"cause":{"kind":"Updated","message":"ConfigMap/settings changed, Secret/settings changed","actor":"admin"},"time":"2026-12-29T13:24:20.998680992Z","target":{"clusters":["eu-1","us-1"],"workloads":{},"shortfalls":[]}},"assignments":{"serial":1798550660998,"lineage":{"first":1798550660878,"recent":[1798550660878,1798550660998]},"released":2,"revisions":[{"number":2,"objects":[{"key":"/ConfigMap/default/settings","version":"v1","digest":"230af0ce7cddd695a6df2af627d900ad"},{"key":"/Secret/default/settings","version":"v1","digest":"e097e4a9529e1a55b51deae3dee0c175"}],"follows":1}],"clusters":{"eu-1":{"serial":1798550660998,"revision":2,"workloads":[]},"us-1":{"serial":1798550660998,"revision":2,"workloads":[]}}},"updateTime":"2026-12-29T13:24:20.998680992Z","trace":{"parent":"00-5bd021d827f30132b0058b73bf26f1bd-2286dc2d2d96bd5c-01","time":"2026-12-29T13:24:20.989753702Z"}}', 2);
INSERT INTO public.policies VALUES ('default/web', NULL, '{"id":"default/web","generation":1,"spec":{"replicas":{"preferences":[{"clusters":{"names":["eu-1"]},"weight":2},{"clusters":{"names":["us-1"]},"weight":1}]}},"createTime":"2026-12-29T13:24:19.267010345Z","updateTime":"2026-12-29T13:24:19.267010345Z"}');
INSERT INTO public.reservations VALUES ('eu-1', 'default/web', 2, '[{"key":"apps/Deployment/default/web","replicas":8,"nature":"Stateless","selector":{"matchLabels":{"app":"web"}},"pod":{"metadata":{"namespace":"default","labels":{"app":"web"}},"spec":{"containers":[{"image":"nginx:1.29","resources":{"requests":{"cpu":"250m","memory":"128Mi"}}}]}}}]');
INSERT INTO public.reservations VALUES ('us-1', 'default/web', 2, '[{"key":"apps/Deployment/default/web","replicas":4,"nature":"Stateless","selector":{"matchLabels":{"app":"web"}},"pod":{"metadata":{"namespace":"default","labels":{"app":"web"}},"spec":{"containers":[{"image":"nginx:1.29","resources":{"requests":{"cpu":"250m","memory":"128Mi"}}}]}}}]');
INSERT INTO public.reservations VALUES ('eu-1', 'default/settings', 3, '[]');
INSERT INTO public.reservations VALUES ('us-1', 'default/settings', 3, '[]');
INSERT INTO public.revisions VALUES ('default/web', 1, '2026-12-29 13:24:19.265735+00', '{"number":1,"objects":[{"key":"/Service/default/web","version":"v1","digest":"f5cfe743031bb0d2e4c3c60103b7a623"},{"key":"apps/Deployment/default/web","version":"v1","digest":"2e577dd553db9a94bf1c4c2ab962643d"}],"counts":{"apps/Deployment/default/web":9}}');
INSERT INTO public.revisions VALUES ('default/settings', 1, '2026-12-29 13:24:20.867538+00', '{"number":1,"objects":[{"key":"/ConfigMap/default/settings","version":"v1","digest":"f13f1b9e0305aeb8e8821c41b327758e"},{"key":"/Secret/default/settings","version":"v1","digest":"4380aef72e3442afed35893639c0f33d"}]}');
INSERT INTO public.revisions VALUES ('default/settings', 2, '2026-12-29 13:24:20.987692+00', '{"number":2,"objects":[{"key":"/ConfigMap/default/settings","version":"v1","digest":"230af0ce7cddd695a6df2af627d900ad"},{"key":"/Secret/default/settings","version":"v1","digest":"e097e4a9529e1a55b51deae3dee0c175"}],"follows":1}');
INSERT INTO public.rooms VALUES ('eu-1', '{"nodes":3,"allocatable":{"cpuMillis":12000,"memoryBytes":51539607552,"pods":330},"requested":{"cpuMillis":1500,"memoryBytes":805306368,"pods":6}}');
INSERT INTO public.rooms VALUES ('us-1', '{"nodes":3,"allocatable":{"cpuMillis":12000,"memoryBytes":51539607552,"pods":330},"requested":{"cpuMillis":750,"memoryBytes":402653184,"pods":3}}');
INSERT INTO public.rooms VALUES ('ap-1', '{"nodes":3,"allocatable":{"cpuMillis":12000,"memoryBytes":51539607552,"pods":330},"requested":{"cpuMillis":0,"memoryBytes":0,"pods":0}}');
INSERT INTO public.settings VALUES ('controls', '{"value":{"controls":{"frozen":false,"retention":{"period":"31622400s","decisions":20}}},"updateTime":"2026-12-29T13:24:20.832350907Z"}');
INSERT INTO public.status_shards VALUES (0, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (1, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (2, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (3, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (4, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (5, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (6, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (7, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (8, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (9, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (10, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (11, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (12, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (13, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (14, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (15, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (16, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (17, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (18, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (19, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (20, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (21, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (22, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (23, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (24, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (25, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (26, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (27, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (28, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (29, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (30, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (31, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (32, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (33, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (34, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (35, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (36, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (37, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (38, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (39, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (40, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (41, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (42, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (43, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (44, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (45, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (46, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (47, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (48, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (49, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (50, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (51, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (52, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (53, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (54, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (55, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (56, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (57, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (58, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (59, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (60, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (61, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (62, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.status_shards VALUES (63, '2026-12-29 13:24:18.927783+00');
INSERT INTO public.statuses VALUES ('default/web', 32, 'Ready', '{eu-1,us-1}', 12, 12, 0, 0, '{"application":"default/web","uid":"66eacc2efeb7e003325b158d92343c2b","generation":2,"revision":1,"decision":2,"health":{"state":"Ready"},"replicas":{"desired":12,"ready":12,"unknown":0,"unplaced":0},"objects":[{"key":"/Service/default/web","health":{"state":"Ready"},"replicas":null,"merged":null,"copies":[{"cluster":"eu-1","health":{"state":"Ready"},"revision":1,"status":{"loadBalancer":{}}},{"cluster":"us-1","health":{"state":"Ready"},"revision":1,"status":{"loadBalancer":{}}}],"clusters":2,"unknown_clusters":0},{"key":"apps/Deployment/default/web","health":{"state":"Ready"},"replicas":{"desired":12,"ready":12,"unknown":0,"unplaced":0},"merged":{"availableReplicas":12,"readyReplicas":12,"replicas":12,"unavailableReplicas":0,"updatedReplicas":12},"copies":[{"cluster":"eu-1","health":{"state":"Ready"},"revision":1,"replicas":{"desired":8,"ready":8,"unknown":0,"unplaced":0},"status":{"availableReplicas":8,"conditions":[{"lastTransitionTime":"2026-12-29T13:24:19Z","lastUpdateTime":"2026-12-29T13:24:19Z","message":"Deployment has minimum availability.","reason":"MinimumReplicasAvailable","status":"True","type":"Available"},{"lastTransitionTime":"2026-12-29T13:24:19Z","lastUpdateTime":"2026-12-29T13:24:19Z","message":"ReplicaSet \"web-7775c4d987\" has successfully progressed.","reason":"NewReplicaSetAvailable","status":"True","type":"Progressing"}],"observedGeneration":2,"readyReplicas":8,"replicas":8,"updatedReplicas":8}},{"cluster":"us-1","health":{"state":"Ready"},"revision":1,"replicas":{"desired":4,"ready":4,"unknown":0,"unplaced":0},"status":{"availableReplicas":4,"conditions":[{"lastTransitionTime":"2026-12-29T13:24:19Z","lastUpdateTime":"2026-12-29T13:24:19Z","message":"Deployment has minimum availability.","reason":"MinimumReplicasAvailable","status":"True","type":"Available"},{"lastTransitionTime":"2026-12-29T13:24:19Z","lastUpdateTime":"2026-12-29T13:24:19Z","message":"ReplicaSet \"web-7775c4d987\" has successfully progressed.","reason":"NewReplicaSetAvailable","status":"True","type":"Progressing"}],"observedGeneration":2,"readyReplicas":4,"replicas":4,"updatedReplicas":4}}],"clusters":2,"unknown_clusters":0}],"clusters":{"eu-1":{"health":{"state":"Ready"},"revision":1,"replicas":{"desired":8,"ready":8,"unknown":0,"unplaced":0},"lastSeen":null,"progress":{"serial":1798550660554,"executed":true,"healthy":true,"ready":{"apps/Deployment/default/web":8},"seen":true}},"us-1":{"health":{"state":"Ready"},"revision":1,"replicas":{"desired":4,"ready":4,"unknown":0,"unplaced":0},"lastSeen":null,"progress":{"serial":1798550660554,"executed":true,"healthy":true,"ready":{"apps/Deployment/default/web":4},"seen":true}}},"updateTime":"2026-12-29T13:24:20.745452272Z"}', '2026-12-29 13:24:20.745452+00', false);
INSERT INTO public.statuses VALUES ('default/settings', 11, 'Ready', '{eu-1,us-1}', 0, 0, 0, 0, '{"application":"default/settings","uid":"3417a65d3daf275d12c15fb82ba6e8b6","generation":2,"revision":2,"decision":2,"health":{"state":"Ready"},"replicas":{"desired":0,"ready":0,"unknown":0,"unplaced":0},"objects":[{"key":"/ConfigMap/default/settings","health":{"state":"Ready"},"replicas":null,"merged":null,"copies":[{"cluster":"eu-1","health":{"state":"Ready"},"revision":2},{"cluster":"us-1","health":{"state":"Ready"},"revision":2}],"clusters":2,"unknown_clusters":0},{"key":"/Secret/default/settings","health":{"state":"Ready"},"replicas":null,"merged":null,"copies":[{"cluster":"eu-1","health":{"state":"Ready"},"revision":2},{"cluster":"us-1","health":{"state":"Ready"},"revision":2}],"clusters":2,"unknown_clusters":0}],"clusters":{"eu-1":{"health":{"state":"Ready"},"revision":2,"replicas":{"desired":0,"ready":0,"unknown":0,"unplaced":0},"lastSeen":null,"progress":{"serial":1798550660998,"executed":true,"healthy":true,"ready":[],"seen":true}},"us-1":{"health":{"state":"Ready"},"revision":2,"replicas":{"desired":0,"ready":0,"unknown":0,"unplaced":0},"lastSeen":null,"progress":{"serial":1798550660998,"executed":true,"healthy":true,"ready":[],"seen":true}}},"updateTime":"2026-12-29T13:24:21.069241436Z"}', '2026-12-29 13:24:21.069241+00', false);
INSERT INTO public.tokens VALUES ('dashboard-1092d563', '\x2333d960103eb9aa231e9ed22237b019006ace34e7ec78f7817da00f8407393b', '{"name":"dashboard-1092d563","grants":["viewer:*"],"creator":"admin","createTime":"2026-12-29T13:24:19.667407563Z","expireTime":"2027-01-28T13:24:19.667407563Z"}');
SELECT pg_catalog.setval('public.audit_number_seq', 10, true);
ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.applications
    ADD CONSTRAINT applications_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.bindings
    ADD CONSTRAINT bindings_pkey PRIMARY KEY (subject);
ALTER TABLE ONLY public.clusters
    ADD CONSTRAINT clusters_identity_key UNIQUE (identity);
ALTER TABLE ONLY public.clusters
    ADD CONSTRAINT clusters_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.decisions
    ADD CONSTRAINT decisions_pkey PRIMARY KEY (application, number);
ALTER TABLE ONLY public.feed_entries
    ADD CONSTRAINT feed_entries_pkey PRIMARY KEY (feed, key);
ALTER TABLE ONLY public.feeds
    ADD CONSTRAINT feeds_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (singleton);
ALTER TABLE ONLY public.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (purpose, version);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (service, shard);
ALTER TABLE ONLY public.ledgers
    ADD CONSTRAINT ledgers_pkey PRIMARY KEY (cluster);
ALTER TABLE ONLY public.manifests
    ADD CONSTRAINT manifests_pkey PRIMARY KEY (application, digest);
ALTER TABLE ONLY public.placements
    ADD CONSTRAINT placements_pkey PRIMARY KEY (application);
ALTER TABLE ONLY public.policies
    ADD CONSTRAINT policies_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.removals
    ADD CONSTRAINT removals_pkey PRIMARY KEY (cluster, object, application);
ALTER TABLE ONLY public.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.reservations
    ADD CONSTRAINT reservations_pkey PRIMARY KEY (cluster, application);
ALTER TABLE ONLY public.revisions
    ADD CONSTRAINT revisions_pkey PRIMARY KEY (application, number);
ALTER TABLE ONLY public.rooms
    ADD CONSTRAINT rooms_pkey PRIMARY KEY (cluster);
ALTER TABLE ONLY public.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.status_shards
    ADD CONSTRAINT status_shards_pkey PRIMARY KEY (shard);
ALTER TABLE ONLY public.statuses
    ADD CONSTRAINT statuses_pkey PRIMARY KEY (application);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_hash_key UNIQUE (hash);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (name);
CREATE INDEX applications_by_policy ON public.applications USING btree (policy);
CREATE INDEX audit_by_age ON public.audit USING brin (created);
CREATE INDEX clusters_by_key ON public.clusters USING btree (get_byte(sealed_credential, 0));
CREATE INDEX decisions_by_age ON public.decisions USING btree (created, application, number);
CREATE INDEX feed_entries_in_order ON public.feed_entries USING btree (feed, revision);
CREATE INDEX manifests_by_key ON public.manifests USING btree (get_byte(sealed, 0));
CREATE INDEX placements_by_cluster ON public.placements USING gin (clusters);
CREATE INDEX reservations_by_application ON public.reservations USING btree (application);
ALTER TABLE ONLY public.applications
    ADD CONSTRAINT applications_policy_fkey FOREIGN KEY (policy) REFERENCES public.policies(id);
ALTER TABLE ONLY public.manifests
    ADD CONSTRAINT manifests_application_fkey FOREIGN KEY (application) REFERENCES public.applications(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.placements
    ADD CONSTRAINT placements_application_fkey FOREIGN KEY (application) REFERENCES public.applications(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.policies
    ADD CONSTRAINT policies_profile_fkey FOREIGN KEY (profile) REFERENCES public.settings(key);
ALTER TABLE ONLY public.reservations
    ADD CONSTRAINT reservations_application_fkey FOREIGN KEY (application) REFERENCES public.applications(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.reservations
    ADD CONSTRAINT reservations_cluster_fkey FOREIGN KEY (cluster) REFERENCES public.ledgers(cluster);
ALTER TABLE ONLY public.revisions
    ADD CONSTRAINT revisions_application_fkey FOREIGN KEY (application) REFERENCES public.applications(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.rooms
    ADD CONSTRAINT rooms_cluster_fkey FOREIGN KEY (cluster) REFERENCES public.clusters(name) ON DELETE CASCADE;
