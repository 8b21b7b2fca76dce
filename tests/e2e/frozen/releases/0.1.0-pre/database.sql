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
    document json NOT NULL
);
CREATE TABLE public.policies (
    id text NOT NULL COLLATE pg_catalog."C",
    profile text COLLATE pg_catalog."C",
    document json NOT NULL
);
CREATE TABLE public.replicas (
    id text NOT NULL,
    service text NOT NULL,
    address text NOT NULL,
    token_hash bytea NOT NULL,
    expires timestamp with time zone NOT NULL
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
    document json NOT NULL
);
INSERT INTO public._sqlx_migrations VALUES (1, 'schema', '2026-12-26 10:57:02.428102+00', true, '\xf5b8e51f977fba162e9a1b689d11c65a22df9dc463b4355aaf3c88f6090bf80abc953eb5f41154b8ede218f1a1a15f95', 49026806);
INSERT INTO public.applications VALUES ('default/web', 'default/web', '{"id":"default/web","uid":"f443bb70123962c8cf299486eab9d43c","generation":2,"revision":1,"policy":"web","replicas":{"apps/Deployment/default/web":12},"scaled":["apps/Deployment/default/web"],"createTime":"2026-12-26T10:57:04.008646891Z","updateTime":"2026-12-26T10:57:05.138674135Z","deleteTime":null,"changes":[[1,{"kind":"Created","message":"created","actor":"admin"}],[2,{"kind":"Scaled","message":"Deployment/web scaled from 9 to 12","actor":"admin"}]]}');
INSERT INTO public.applications VALUES ('default/settings', NULL, '{"id":"default/settings","uid":"b161bbe309b6d68ec1dc7dfd187488d2","generation":2,"revision":2,"policy":null,"replicas":{},"scaled":[],"createTime":"2026-12-26T10:57:05.620841712Z","updateTime":"2026-12-26T10:57:05.851032973Z","deleteTime":null,"changes":[[1,{"kind":"Created","message":"created","actor":"admin"}],[2,{"kind":"Updated","message":"ConfigMap/settings changed, Secret/settings changed","actor":"admin"}]]}');
INSERT INTO public.clusters VALUES ('eu-1', 'bee30394-4d8e-4d90-a7af-50c0868324a5', true, '\x011fe85fff109af9c6654f4db07e9fa3df83922ded4e6a9ddf241e1f7866e9b065ae208fe53b96ccbb80b321ddd1c96286ce192b2c9873e430d0923fdf91b0606a6bc81741fb863ca12f73ac183662cdb215df16c8b628ab79f2aa2574f4ed84c1af52ea72dfcf5b32ebab02fb13470449b2c5bc39c3e863edcbe33c46908a8668c61b80b8fb3150a86de6eeae133e4942df7af1e04b671385a326492b25cb47a1a0de42f1664280413c400370fbc0e377e21d28ba2dec9e4b900ec019d930c24d34a974406ae076faacca1b6bdb2be005b75a7da68f49714576e7484abc016884faa9bbf3870b78490854481346fe6db81796838f8b7e76d5149839076f1e2fe4eab4f1c27e0ce4cc52c28fbf831902ff124b80d3e0e5b18a97a27454a65fdd22f8de93cf8dbb1cf0d762c0851c295e09ca78cb3dcd628958e8c33d4f2fdf86ccb897bd2ed8ef94bd11c71e424078d39d574b3892f2610be11bcbcc6f18cedbf360359d2682181a9b5d376c32bf30f0451cf89a869233fda603ac486c264d62681b4a29d0647ffcd487142e0ca1191de3f51de74241606a508432487b25b753345197296030498de5d5d098c256ccc99d64bbb44c7a795508f11fb4b5fdae22f230698f8b507a933627e22f235ada94859781a8d9847841e680567873327ec453325a5c600f410e936a952195418fbb44f5cb5d001c4c80dd10b29dabdf3b8ae5474c2e971350416d4359b681ad1240ed2f326459abdfa1b1b85c1b6eb8403cd6c1a20dc9b4d2e6238c4e100ae81b4dcc98c3f9f2a2e913f3040f592834598aee0e82057242e7d554e8fe1cf00b91e29a9b3b26e350ecda04374063da357abe3c797a4bac40dab08ac682606a52243c495d2d94e52bf8e67add4ca2dcdc945424bf315467156c0d661d6a9f14ca2c6748d1570755f3e942dc2d3ae4d90dd8e0f7dc28c9d6215a5b6a447b4df81dafd64c85bb8f9d60e92facf55a6d68a6f69f359c6288e08ce6ba828404742557550088a406445ff939ae18e45cf66c96b92b347eefff8146941b3c065ad50c82e90689e00b3cbfc3b29802f8ac4f9bc649da3bafa08114c9fb760f884178ff7c1c2fd251d59382d685bc647debd87550fcab682a799a5cedb4079d3d77ad1281d8e35bc89e0be262b9d0ba6c75e3034fedba0cbada6de22a4e09d7873d01a7bf1bba3f40ed00b2372eabfd3773623fa30647feefe4c007551dfb3a5ea3441fe7b5521832852cc56c822d472bfd73db1aa6', '{"name":"eu-1","labels":{},"spec":{"provider":"aws","region":"eu-west-1","zones":[],"taints":[],"networks":[],"elastic":false},"server":"https://127.0.0.1:26335","generation":1,"createTime":"2026-12-26T10:57:03.680121982Z","updateTime":"2026-12-26T10:57:03.680121982Z","health":{"ready":true,"message":"","since":"2026-12-26T10:57:03.74015607Z","kubernetesVersion":"v1.34.3"}}');
INSERT INTO public.clusters VALUES ('us-1', '229d0cec-f2a5-478b-a1dd-b1ad3959134f', true, '\x017346093c52b9fe81fdd6a86f20571f628ea646b92db8a6fec583afd56c7dc21cea285a4935588a71de43b9ba8714e0b26d3bfb9c729624dc731901c145c2e41c5eb7e4630bd3f602ffd9229616de823d76c6b96449d921aa9616a478592292994f497cf0fcba319a98ebdd02c64cae0ffbfa6cb79dea1339fc00e49871d86226e8dceff6d3c0b90269d62d1886d3d123b5b77965731eb16b31a9b5bedcd3bf8a6be9ba61a917e5596c3e6bba21ae4eae85dcfb1f0faf531158f6c379ae146e17e3cc3e2186ae8fdce419ebfa5962bcb8b3155b68cd715360737ed03c7c146cfab62fb75b0d308bee4e10395f01fcbc4834c00b7c056f4954a5a94d820c2a8cd7be3d1be69c358aa9dd5fd99d43feeb027f2184a236de51ae213fa1ef33d0b0d9f95597a77e5f9887f1dac3d70f76fd3e6e502a21225e8c08cfd1d755ab15e923fe5c056030546880daa46384be9ef6671786e9b0e6555879ece11b055bc321f26c2b57ef6f98a9704361d415179dc0c35be25e5a0e329c545039a38a278707860e059f7dc0f9b4c69376480f2d5149f08bd0ddc3344e4b6699dbe2fa9520f11976df20f2179e5e4771fa5ddeabff99f256da32be5284fd8a920ba84082ccb74abc8ccf583725e35f5f35b54f79e184ad0226a4ff4288ede10de1e47b00f0b21eb890ec232c2a3bfcf945d0b98fd3322fa0d1a01bbf542eebb786165c5eae6b862557b7fa3e29e0f81cd93c7cd335a7a6634cf034b98b7e9ea66ac19bae5ce6c7234b0a629269f80073a7fcf54d12c6aa3368b35935ae54e29818e55f05f94c9ea56d30c3ff54370e92eb5be3f21b290cbd774179bd165177426e46902510e1959c21b20557d24c7af449354601ecb397e5f1e25592c37c509bcff8e2476aba8ad4a5813f0305806a2164c910d34d4ee41ad3a2fd93b09c05b8bb2ec535d9a7b22ab73b469b3c08aa4887f14f4c87e71d989d4ddb7bfd684172f7d84a73f33f8891cc5345a4ba54128e3257e11b06490aa2dc67bc779cb6fd42fb0a7bd50423642b41f4adda2850211781a3b606105f66ff925675594565d3b471e83853d41b9a67f150b6c82f665e3ee1c3b254ac7cb2085cce70e518fd8e9b241b3032700556c6e67e0ddc24420c2b0bd630ac6e381bbc8eff7593b8b6acff41e775b4b86a3c97afcf729b5e0ed0e66a14182247a120a1ddbcdc98db2d66c466a6333aa55752f81175343c94a23ed1076ff9e05ae3f04b062d3e14d5966f06a69623d592', '{"name":"us-1","labels":{},"spec":{"provider":"aws","region":"us-east-1","zones":[],"taints":[],"networks":[],"elastic":false},"server":"https://127.0.0.1:28760","generation":1,"createTime":"2026-12-26T10:57:03.771606957Z","updateTime":"2026-12-26T10:57:03.771606957Z","health":{"ready":true,"message":"","since":"2026-12-26T10:57:03.826351339Z","kubernetesVersion":"v1.34.3"}}');
INSERT INTO public.clusters VALUES ('ap-1', '6ddd00f9-e95d-4977-a0f6-74c58c981f37', true, '\x01defa4e0240b9155945c9a89827e83ea7582dce3d7bff42f0369185de6889f11c0e5b8761accfffd00951e5af7e66a2f5875a245f6607aa77ffa02a946f878c3ba853cfa6ef60301414fdfdd694f4fea71e93e42195401aa6863a6f3b1253c4cda0341393b2b52b73e7600659afd81958629cdf7ca7774cb6f59831392756a83cbe442fbbd441285ca4d8528c90d700274bd3ece9c24b849859418829a78fdd40062c4705a20c336a0c0176f705a3507ba17016c51d79fd881b66cdb4f0a9642601c20e57cb1e12b6dd416ea4d42d07ac536a2fa4f659c8dfd52b7cd101e16a88de25a035dbf34ed31a5d7363a66aca994ebcb7af1ef061897db71b64f8210ca890da92643e66789ec03e7effd84eee53c520e46171507bcc615f504fab27114a8caca47c45a37aefa1bb1abc2173146f8d56475cdefb100522303e8535313bb729eeafeafadeb69e10da12f6dc6b214e5ff777af63b3beb115bf8e2fd3160a748f2d84e566517f517a462b458f6f9cc641ec9012caa9fc5d70619cbd74928b6a17fdcbd73ec21198d6daa6c4e85691a8883da95b872551e8aaf6c92267b01a43fe2b1e684f2be2a1096457f2c2181e6e6bada5d7b0906d3ce41841e56d4addbf3c020847f9c7645cde969443b7bf3c71b24ef8431d1ce85fed1460acb9dd9f2fc128aa35ca674d37e931cb240dda928c9122eb65347feae03a3da47c59db815e323a931008074453af2cc3215ffaa10f4fdcf94969f991f4b47df431a11c69cad4f8dc9c9dd16d6738ea766d46f81a93b1a10cbd792b92b3fc7d2df9947b05902b34822cf63429ba53f3bbeb725ae9d8abfb0d02b4109a9be26d4874e86c41bf056a0702ab92d4bd57686d0062d6d1c6021a994d78df61e17acf7c85c34320156208f5e8b28fef10d24f0bc574cb987eeaad1de9374cf231b2885e4a9483f7abfb3413a49f133fd23864f22536371c313f7260f4fbe2f200534bf18be69b59020e7bf79bc692dda6f75b8f6dc1c0dcf3dc438ecda27893d1513a6a68abe6d169f5024ece6800fd2c9a1dd73a1ca1f4a8f495a2b25ca1663bf6a3feab1c8a147410b1ce5d63957adc9ea4ef60c805f496dffe7f8599572be8c19279892eef259e44d45cf7848d8a6f29a9039b6892e766c5ab96adf44573bd622fbb568e3f6caeeca236acb655c3bcb388499f573994c9e0cc6058fc96c5f5e662f2848d4520d3402b83e67afe318750509dad827c394c06a65c4ffef6587a4c9c9052f70e', '{"name":"ap-1","labels":{},"spec":{"provider":"gcp","region":"asia-east1","zones":[],"taints":[{"key":"dedicated","value":"batch","effect":"NoSchedule"}],"networks":[],"elastic":false},"server":"https://127.0.0.1:24928","generation":2,"createTime":"2026-12-26T10:57:03.85330879Z","updateTime":"2026-12-26T10:57:05.526294966Z","health":{"ready":true,"message":"","since":"2026-12-26T10:57:03.908324696Z","kubernetesVersion":"v1.34.3"}}');
INSERT INTO public.decisions VALUES ('default/web', 1, '2026-12-26 10:57:04.133717+00', '{"notes":[],"verdicts":[{"clusters":["eu-1"],"rule":"Chosen","message":"it gets 6 replicas","workloads":[{"workload":"apps/Deployment/default/web","replicas":6,"room":48,"weight":2,"score":28,"scores":{"BalancedResourceAllocation":9,"InterPodAffinityPriority":0,"LeastRequestedPriority":9,"NodeAffinityPriority":0,"TaintTolerationPriority":10},"nodes":3}]},{"clusters":["us-1"],"rule":"Chosen","message":"it gets 3 replicas","workloads":[{"workload":"apps/Deployment/default/web","replicas":3,"room":48,"weight":1,"score":28,"scores":{"BalancedResourceAllocation":9,"InterPodAffinityPriority":0,"LeastRequestedPriority":9,"NodeAffinityPriority":0,"TaintTolerationPriority":10},"nodes":3}]},{"clusters":["ap-1"],"rule":"Preferences","message":"the preferences give it none of Deployment/web","workloads":[{"workload":"apps/Deployment/default/web","replicas":0,"room":48,"weight":0,"score":28,"scores":{"BalancedResourceAllocation":9,"InterPodAffinityPriority":0,"LeastRequestedPriority":9,"NodeAffinityPriority":0,"TaintTolerationPriority":10},"nodes":3}]}]}', '{"number":1,"parent":null,"generation":1,"revision":1,"cause":{"kind":"Created","message":"created","actor":"admin"},"time":"2026-12-26T10:57:04.125106609Z","target":{"clusters":["eu-1","us-1"],"workloads":{"apps/Deployment/default/web":{"requested":9,"replicas":{"eu-1":6,"us-1":3},"unplaced":0,"basis":"24510f9952dfdee7"}},"shortfalls":[]}}');
INSERT INTO public.decisions VALUES ('default/web', 2, '2026-12-26 10:57:05.171733+00', '{"notes":[],"verdicts":[{"clusters":["eu-1"],"rule":"Chosen","message":"it gets 8 replicas","workloads":[{"workload":"apps/Deployment/default/web","replicas":8,"room":48,"weight":2,"score":28,"scores":{"BalancedResourceAllocation":9,"InterPodAffinityPriority":0,"LeastRequestedPriority":9,"NodeAffinityPriority":0,"TaintTolerationPriority":10},"nodes":3}]},{"clusters":["us-1"],"rule":"Chosen","message":"it gets 4 replicas","workloads":[{"workload":"apps/Deployment/default/web","replicas":4,"room":48,"weight":1,"score":28,"scores":{"BalancedResourceAllocation":9,"InterPodAffinityPriority":0,"LeastRequestedPriority":9,"NodeAffinityPriority":0,"TaintTolerationPriority":10},"nodes":3}]},{"clusters":["ap-1"],"rule":"Preferences","message":"the preferences give it none of Deployment/web","workloads":[{"workload":"apps/Deployment/default/web","replicas":0,"room":48,"weight":0,"score":28,"scores":{"BalancedResourceAllocation":9,"InterPodAffinityPriority":0,"LeastRequestedPriority":9,"NodeAffinityPriority":0,"TaintTolerationPriority":10},"nodes":3}]}]}', '{"number":2,"parent":1,"generation":2,"revision":1,"cause":{"kind":"Scaled","message":"Deployment/web scaled from 9 to 12","actor":"admin"},"time":"2026-12-26T10:57:05.165662663Z","target":{"clusters":["eu-1","us-1"],"workloads":{"apps/Deployment/default/web":{"requested":12,"replicas":{"eu-1":8,"us-1":4},"unplaced":0,"basis":"24510f9952dfdee7"}},"shortfalls":[]}}');
INSERT INTO public.decisions VALUES ('default/settings', 1, '2026-12-26 10:57:05.655383+00', '{"notes":[],"verdicts":[{"clusters":["eu-1","us-1"],"rule":"Chosen","message":"it meets the policy"},{"clusters":["ap-1"],"rule":"Taints","message":"its taint dedicated=batch:NoSchedule is not tolerated"}]}', '{"number":1,"parent":null,"generation":1,"revision":1,"cause":{"kind":"Created","message":"created","actor":"admin"},"time":"2026-12-26T10:57:05.645974326Z","target":{"clusters":["eu-1","us-1"],"workloads":{},"shortfalls":[]}}');
INSERT INTO public.decisions VALUES ('default/settings', 2, '2026-12-26 10:57:05.872287+00', '{"notes":[],"verdicts":[{"clusters":["eu-1","us-1"],"rule":"Chosen","message":"it meets the policy"},{"clusters":["ap-1"],"rule":"Taints","message":"its taint dedicated=batch:NoSchedule is not tolerated"}]}', '{"number":2,"parent":1,"generation":2,"revision":2,"cause":{"kind":"Updated","message":"ConfigMap/settings changed, Secret/settings changed","actor":"admin"},"time":"2026-12-26T10:57:05.868534666Z","target":{"clusters":["eu-1","us-1"],"workloads":{},"shortfalls":[]}}');
INSERT INTO public.feed_entries VALUES ('clusters', 'eu-1', 1, NULL);
INSERT INTO public.feed_entries VALUES ('clusters', 'us-1', 2, NULL);
INSERT INTO public.feed_entries VALUES ('applications', 'default/web', 2, NULL);
INSERT INTO public.feed_entries VALUES ('placements', 'default/web', 2, NULL);
INSERT INTO public.feed_entries VALUES ('statuses', 'default/web', 16, NULL);
INSERT INTO public.feed_entries VALUES ('clusters', 'ap-1', 4, NULL);
INSERT INTO public.feed_entries VALUES ('settings', 'controls', 1, NULL);
INSERT INTO public.feed_entries VALUES ('applications', 'default/settings', 4, NULL);
INSERT INTO public.feed_entries VALUES ('placements', 'default/settings', 4, NULL);
INSERT INTO public.feed_entries VALUES ('statuses', 'default/settings', 21, NULL);
INSERT INTO public.feeds VALUES ('clusters', 4, 0);
INSERT INTO public.feeds VALUES ('settings', 1, 0);
INSERT INTO public.feeds VALUES ('applications', 4, 0);
INSERT INTO public.feeds VALUES ('placements', 4, 0);
INSERT INTO public.feeds VALUES ('statuses', 21, 0);
INSERT INTO public.installation VALUES (true, '61dd7ac502b3');
INSERT INTO public.keys VALUES ('sealing', 1, '\x01a08e98537ed745d86a02272ca26c85ec4ede5969ff0db209745b8ccf8c494e5e6d54a83c4d981c9d3543c507356be70e2879437b31f1c33267a1c138');
INSERT INTO public.keys VALUES ('digests', 1, '\x010cef29683d21f3ca0e45e1f8b929a6c486243443a2350d63eb60c89b41d313dd3d256f70b08915b63e92bb2f004fc7ce77d746c7423b5a0788168681');
INSERT INTO public.leases VALUES ('status-aggregator', 54, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 29, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 4, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 34, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 51, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 0, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 52, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 63, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 10, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 35, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 45, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 6, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 39, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 36, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 31, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 50, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 60, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 14, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 22, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 59, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 13, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 2, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 16, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 62, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 44, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 11, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 42, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 41, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 46, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 40, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 43, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 53, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 32, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 9, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 7, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 38, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 15, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 48, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 26, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 12, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('cluster-watcher', 4, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 0, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 10, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 6, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 14, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 13, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 2, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 11, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 9, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 7, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 15, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 12, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 3, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 1, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 5, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 8, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('planner', 54, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 29, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 4, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 34, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 51, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 0, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 52, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 63, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 10, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 35, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 45, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 6, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 39, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 36, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 31, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 50, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 60, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 14, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 22, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 59, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 13, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 2, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 16, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 62, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 44, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 11, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 42, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 41, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('cluster-watcher', 54, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 29, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 34, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 51, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 52, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 63, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 35, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 45, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 39, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 36, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 31, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 50, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 60, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 22, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 59, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 16, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 62, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 44, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 42, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 41, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 46, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 40, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 43, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 53, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 32, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 38, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 48, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 26, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 57, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 24, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 61, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 19, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 25, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 30, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 21, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 49, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 47, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 17, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 37, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 28, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 20, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('planner', 46, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 40, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 43, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 53, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 32, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 9, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 7, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 38, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 15, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 48, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 26, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 12, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 57, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 24, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 61, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 19, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 25, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 30, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 21, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 49, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 47, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 3, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 17, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 37, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 28, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 20, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 33, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 1, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 5, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 18, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 55, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 27, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 23, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 56, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 58, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('planner', 8, 'ecd6ab47fabc875b', 1798282623137);
INSERT INTO public.leases VALUES ('reconciler', 54, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 29, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 4, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 34, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 51, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 0, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 52, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 63, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 10, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 35, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 45, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 6, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 39, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 36, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 31, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 50, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 60, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 14, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 22, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 59, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 13, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 2, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 16, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 62, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 44, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 11, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 42, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 41, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 46, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 40, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 43, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 53, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 32, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 9, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 7, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 38, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 15, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 48, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 26, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 12, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 57, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 24, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 61, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 19, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 25, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 30, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 21, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 49, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 47, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 3, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 17, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 37, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 28, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 20, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 33, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 1, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 5, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 18, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 55, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 27, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 23, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 56, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 58, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('reconciler', 8, 'eb7133de579a4d5c', 1798282623186);
INSERT INTO public.leases VALUES ('status-aggregator', 57, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 24, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 61, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 19, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 25, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 30, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 21, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 49, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 47, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 3, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 17, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 37, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 28, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 20, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 33, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 1, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 5, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 18, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 55, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 27, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 23, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 56, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 58, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('status-aggregator', 8, '0de45dbaf70d7fb6', 1798282623233);
INSERT INTO public.leases VALUES ('cluster-watcher', 33, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 18, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 55, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 27, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 23, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 56, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.leases VALUES ('cluster-watcher', 58, 'e6658ef92f2d2307', 1798282623257);
INSERT INTO public.ledgers VALUES ('eu-1', 3);
INSERT INTO public.ledgers VALUES ('us-1', 3);
INSERT INTO public.manifests VALUES ('default/web', '26423ad94f69d7a1bec3307fb50e3087', '\x013dba19d4bb67397a710ac6c431af9ae839cc2cfe8844311d30ce6997b97fc612230ad614c26d76792c7722c1a6dcd26c9d9e676a6da558674ed4225fc64a2e2313d5bef36a671b52a06a7632f73ca07fd32d7e33bb317aab2656e86f237d91421bfdab66ea95cdb2118ee1f179be5f1e8e7f03c90a52ea4acdbbc42df48a0bcc3b5ae33289eb841098b0ba9240c936403be5d19641444e830bb2e5dc05cf926c2bed586fcedf3e27');
INSERT INTO public.manifests VALUES ('default/web', '9f189baa385c89df49ef7a1d9b33a72b', '\x014e62a0fb042d68abaaeb41176d9a68b857404b728337ede94bf9435a7ef32996a8c469ee84c887177a6c5833068881ea2646d2577c4eb4ae17d232144c1658690dc1fb0defacfb19259927ecea14aa6a994aef83bcb4ba8c2ce4cc68dcfc45ac3e67197553713c0cc150b1d52c101726953e1349ec46819fa49d80d016c8d851377f4844fd2fac9ad7c2f93eb2730bf4b4f55640d8bcae6df4e20f0f8d50cdf276e962b94a7e95fcb0a2c8eaf7290771f49f4747836814de32bf8b0ebda836853c7ce5bf4ac734e4804169b049c0dc11f75a68a5b6f066968316370e1c7c82760e14a7281a5adda4a574154275a0fabc17b39c6a3edfa3b25a511e0189fe0b73414fce383491e781a3fae0caf3b2c5c4b590a99c8f18c69935e509234ddc0644bb44d68dbb99f119eb60a7666a936d56a4e13eef2d3fcd53a6eff9d809aefe2d70f5e516893885b2986acc045dd77a6600ce9e04578b4d714109848b246aa0a2eb538322272fa9fb23baf78bc57cf2');
INSERT INTO public.manifests VALUES ('default/settings', '0088543f6350af40da90722b2dc2d36b', '\x01738f465348d572ded0f36223a6b55a39c1fc61aa9ded6bf3114ecb992bc424bd76e5da4f2346bda4c5a313fa303a5256cfdd2290865c2c5b00777e834360e6fec4c647b800c896271cb8b26d818996edab8c5f444d328f376c1c1347c32b29b47118c56d24f766693f370b61448fad18577e18d942595c3159734a0a70d398dcd42193edd503ab3adfc7ac53fe65a599');
INSERT INTO public.manifests VALUES ('default/settings', '65bc28c89a8f4e69cd5ff1e12c325254', '\x0192bd977e3a1ce35de7e20d34b63e04cb6d3e24ffee18e9920bad93e7be756098b7cc1013015b45aac9eb66bf42cf133523bf8b78cf4285b2c16ffb215324c3395588717873f5dec29c3fbbf5fb3d9cb5db78783577846c8ba16a19610857e1c7d27e5f316576cdcff265cae3757ca5abb8b0068fb0b5d6cd12b218b4a94b08c1fa2256ba3e53d049a0caefa72b800ddea446dc1b1e1f');
INSERT INTO public.manifests VALUES ('default/settings', '5be9b5822de1c2c77d843a1c612ff7d6', '\x01610d9fc1fc3e4ce2e42527c51c38afb43ec4c68c180144eb0a45391f30b8e79cb30d8fef1622890ac7738cd542deb58858582e763c1fbe752eb5d48669ab6cee879432a0c2bfc629daf180279a1090fb1e61150806d1d78c60eebb7ad4f8a4ee43e17b4f5a8f87abf6e9e3cab7bdfabf0db84c9fff8fcbfe425b3944e5c3688819879d5fcfcfc8250435dc885f3608fff3');
INSERT INTO public.manifests VALUES ('default/settings', 'c7ef64ce98ae92f8f086c0dcde98687f', '\x010b45f272e417f188cbe1676d378a85cef9051e73bdb4cda844175ea3306e1711d6cf28b0c7613677b28d980e128dbf2bf6b6ff390696829f4fdd94178dc0b80787dfadf69ac2a80d96d7723848bdf29e0880501eef9d323419e41de25220fef42c2d3b2a536e1dd1ef1e7aca0f9ca7dcefd52b9cb57dc72864cf74ea749455c504a9f3317b9ba599d72810ce7c4c7999194760d26d5f4c');
INSERT INTO public.placements VALUES ('default/web', '{eu-1,us-1}', '{"application":"default/web","uid":"f443bb70123962c8cf299486eab9d43c","generation":2,"deleting":false,"decision":{"number":2,"parent":1,"generation":2,"revision":1,"cause":{"kind":"Scaled","message":"Deployment/web scaled from 9 to 12","actor":"admin"},"time":"2026-12-26T10:57:05.165662663Z","target":{"clusters":["eu-1","us-1"],"workloads":{"apps/Deployment/default/web":{"requested":12,"replicas":{"eu-1":8,"us-1":4},"unplaced":0,"basis":"24510f9952dfdee7"}},"shortfalls":[]}},"assignments":{"serial":1798282625165,"lineage":{"first":1798282624125,"recent":[1798282624125,1798282625165]},"released":1,"revisions":[{"number":1,"objects":[{"key":"/Service/default/web","version":"v1","digest":"26423ad94f69d7a1bec3307fb50e3087"},{"key":"apps/Deployment/default/web","version":"v1","digest":"9f189baa385c89df49ef7a1d9b33a72b"}]}],"clusters":{"eu-1":{"serial":1798282625165,"revision":1,"workloads":{"apps/Deployment/default/web":{"assigned":8,"target":8}}},"us-1":{"serial":1798282625165,"revision":1,"workloads":{"apps/Deployment/default/web":{"assigned":4,"target":4}}}}},"updateTime":"2026-12-26T10:57:05.165662663Z"}');
INSERT INTO public.placements VALUES ('default/settings', '{eu-1,us-1}', '{"application":"default/settings","uid":"b161bbe309b6d68ec1dc7dfd187488d2","generation":2,"deleting":false,"decision":{"number":2,"parent":1,"generation":2,"revision":2,"cause":{"kind":"Updated","message":"ConfigMap/settings changed, Secret/settings changed","actor":"admin"},"time":"2026-12-26T10:57:05.868534666Z","target":{"clusters":["eu-1","us-1"],"workloads":{},"shortfalls":[]}},"assignments":{"serial":1798282625868,"lineage":{"first":1798282625645,"recent":[1798282625645,1798282625868]},"released":2,"revisions":[{"number":2,"objects":[{"key":"/ConfigMap/default/settings","version":"v1","digest":"5be9b5822de1c2c77d843a1c612ff7d6"},{"key":"/Secret/default/settings","version":"v1","digest":"c7ef64ce98ae92f8f086c0dcde98687f"}],"follows":1}],"clusters":{"eu-1":{"serial":1798282625868,"revision":2,"workloads":{}},"us-1":{"serial":1798282625868,"revision":2,"workloads":{}}}},"updateTime":"2026-12-26T10:57:05.868534666Z"}');
INSERT INTO public.policies VALUES ('default/web', NULL, '{"id":"default/web","generation":1,"spec":{"replicas":{"preferences":[{"clusters":{"names":["eu-1"]},"weight":2},{"clusters":{"names":["us-1"]},"weight":1}]}},"createTime":"2026-12-26T10:57:04.017663807Z","updateTime":"2026-12-26T10:57:04.017663807Z"}');
INSERT INTO public.reservations VALUES ('eu-1', 'default/web', 2, '[{"key":"apps/Deployment/default/web","replicas":8,"nature":"Stateless","selector":{"matchLabels":{"app":"web"}},"pod":{"metadata":{"namespace":"default","labels":{"app":"web"}},"spec":{"containers":[{"image":"nginx:1.29","resources":{"requests":{"cpu":"250m","memory":"128Mi"}}}]}}}]');
INSERT INTO public.reservations VALUES ('us-1', 'default/web', 2, '[{"key":"apps/Deployment/default/web","replicas":4,"nature":"Stateless","selector":{"matchLabels":{"app":"web"}},"pod":{"metadata":{"namespace":"default","labels":{"app":"web"}},"spec":{"containers":[{"image":"nginx:1.29","resources":{"requests":{"cpu":"250m","memory":"128Mi"}}}]}}}]');
INSERT INTO public.reservations VALUES ('eu-1', 'default/settings', 3, '[]');
INSERT INTO public.reservations VALUES ('us-1', 'default/settings', 3, '[]');
INSERT INTO public.revisions VALUES ('default/web', 1, '2026-12-26 10:57:04.013379+00', '{"number":1,"objects":[{"key":"/Service/default/web","version":"v1","digest":"26423ad94f69d7a1bec3307fb50e3087"},{"key":"apps/Deployment/default/web","version":"v1","digest":"9f189baa385c89df49ef7a1d9b33a72b"}],"counts":{"apps/Deployment/default/web":9}}');
INSERT INTO public.revisions VALUES ('default/settings', 1, '2026-12-26 10:57:05.621819+00', '{"number":1,"objects":[{"key":"/ConfigMap/default/settings","version":"v1","digest":"0088543f6350af40da90722b2dc2d36b"},{"key":"/Secret/default/settings","version":"v1","digest":"65bc28c89a8f4e69cd5ff1e12c325254"}]}');
INSERT INTO public.revisions VALUES ('default/settings', 2, '2026-12-26 10:57:05.851277+00', '{"number":2,"objects":[{"key":"/ConfigMap/default/settings","version":"v1","digest":"5be9b5822de1c2c77d843a1c612ff7d6"},{"key":"/Secret/default/settings","version":"v1","digest":"c7ef64ce98ae92f8f086c0dcde98687f"}],"follows":1}');
INSERT INTO public.settings VALUES ('controls', '{"value":{"controls":{"frozen":false,"retention":{"period":"31622400s","decisions":20}}},"updateTime":"2026-12-26T10:57:05.573225364Z"}');
INSERT INTO public.status_shards VALUES (0, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (1, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (2, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (3, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (4, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (5, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (6, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (7, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (8, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (9, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (10, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (11, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (12, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (13, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (14, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (15, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (16, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (17, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (18, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (19, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (20, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (21, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (22, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (23, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (24, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (25, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (26, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (27, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (28, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (29, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (30, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (31, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (32, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (33, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (34, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (35, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (36, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (37, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (38, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (39, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (40, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (41, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (42, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (43, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (44, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (45, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (46, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (47, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (48, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (49, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (50, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (51, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (52, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (53, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (54, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (55, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (56, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (57, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (58, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (59, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (60, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (61, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (62, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.status_shards VALUES (63, '2026-12-26 10:57:03.596561+00');
INSERT INTO public.statuses VALUES ('default/web', 32, 'Ready', '{eu-1,us-1}', 12, 12, 0, 0, '{"application":"default/web","uid":"f443bb70123962c8cf299486eab9d43c","generation":2,"revision":1,"decision":2,"health":{"state":"Ready"},"replicas":{"desired":12,"ready":12,"unknown":0,"unplaced":0},"objects":[{"key":"/Service/default/web","health":{"state":"Ready"},"replicas":null,"merged":null,"copies":[{"cluster":"eu-1","health":{"state":"Ready"},"revision":1,"status":{"loadBalancer":{}}},{"cluster":"us-1","health":{"state":"Ready"},"revision":1,"status":{"loadBalancer":{}}}],"clusters":2,"unknown_clusters":0},{"key":"apps/Deployment/default/web","health":{"state":"Ready"},"replicas":{"desired":12,"ready":12,"unknown":0,"unplaced":0},"merged":{"availableReplicas":12,"readyReplicas":12,"replicas":12,"unavailableReplicas":0,"updatedReplicas":12},"copies":[{"cluster":"eu-1","health":{"state":"Ready"},"revision":1,"replicas":{"desired":8,"ready":8,"unknown":0,"unplaced":0},"status":{"availableReplicas":8,"conditions":[{"lastTransitionTime":"2026-12-26T10:57:04Z","lastUpdateTime":"2026-12-26T10:57:04Z","message":"Deployment has minimum availability.","reason":"MinimumReplicasAvailable","status":"True","type":"Available"},{"lastTransitionTime":"2026-12-26T10:57:04Z","lastUpdateTime":"2026-12-26T10:57:04Z","message":"ReplicaSet \"web-7775c4d987\" has successfully progressed.","reason":"NewReplicaSetAvailable","status":"True","type":"Progressing"}],"observedGeneration":2,"readyReplicas":8,"replicas":8,"updatedReplicas":8}},{"cluster":"us-1","health":{"state":"Ready"},"revision":1,"replicas":{"desired":4,"ready":4,"unknown":0,"unplaced":0},"status":{"availableReplicas":4,"conditions":[{"lastTransitionTime":"2026-12-26T10:57:04Z","lastUpdateTime":"2026-12-26T10:57:04Z","message":"Deployment has minimum availability.","reason":"MinimumReplicasAvailable","status":"True","type":"Available"},{"lastTransitionTime":"2026-12-26T10:57:04Z","lastUpdateTime":"2026-12-26T10:57:04Z","message":"ReplicaSet \"web-7775c4d987\" has successfully progressed.","reason":"NewReplicaSetAvailable","status":"True","type":"Progressing"}],"observedGeneration":2,"readyReplicas":4,"replicas":4,"updatedReplicas":4}}],"clusters":2,"unknown_clusters":0}],"clusters":{"eu-1":{"health":{"state":"Ready"},"revision":1,"replicas":{"desired":8,"ready":8,"unknown":0,"unplaced":0},"lastSeen":null,"progress":{"serial":1798282625165,"executed":true,"healthy":true,"ready":{"apps/Deployment/default/web":8},"seen":true}},"us-1":{"health":{"state":"Ready"},"revision":1,"replicas":{"desired":4,"ready":4,"unknown":0,"unplaced":0},"lastSeen":null,"progress":{"serial":1798282625165,"executed":true,"healthy":true,"ready":{"apps/Deployment/default/web":4},"seen":true}}},"updateTime":"2026-12-26T10:57:05.479437104Z"}');
INSERT INTO public.statuses VALUES ('default/settings', 11, 'Ready', '{eu-1,us-1}', 0, 0, 0, 0, '{"application":"default/settings","uid":"b161bbe309b6d68ec1dc7dfd187488d2","generation":2,"revision":2,"decision":2,"health":{"state":"Ready"},"replicas":{"desired":0,"ready":0,"unknown":0,"unplaced":0},"objects":[{"key":"/ConfigMap/default/settings","health":{"state":"Ready"},"replicas":null,"merged":null,"copies":[{"cluster":"eu-1","health":{"state":"Ready"},"revision":2},{"cluster":"us-1","health":{"state":"Ready"},"revision":2}],"clusters":2,"unknown_clusters":0},{"key":"/Secret/default/settings","health":{"state":"Ready"},"replicas":null,"merged":null,"copies":[{"cluster":"eu-1","health":{"state":"Ready"},"revision":2},{"cluster":"us-1","health":{"state":"Ready"},"revision":2}],"clusters":2,"unknown_clusters":0}],"clusters":{"eu-1":{"health":{"state":"Ready"},"revision":2,"replicas":{"desired":0,"ready":0,"unknown":0,"unplaced":0},"lastSeen":null,"progress":{"serial":1798282625868,"executed":true,"healthy":true,"ready":{},"seen":true}},"us-1":{"health":{"state":"Ready"},"revision":2,"replicas":{"desired":0,"ready":0,"unknown":0,"unplaced":0},"lastSeen":null,"progress":{"serial":1798282625868,"executed":true,"healthy":true,"ready":{},"seen":true}}},"updateTime":"2026-12-26T10:57:05.935560397Z"}');
ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.applications
    ADD CONSTRAINT applications_pkey PRIMARY KEY (id);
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
ALTER TABLE ONLY public.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.reservations
    ADD CONSTRAINT reservations_pkey PRIMARY KEY (cluster, application);
ALTER TABLE ONLY public.revisions
    ADD CONSTRAINT revisions_pkey PRIMARY KEY (application, number);
ALTER TABLE ONLY public.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.status_shards
    ADD CONSTRAINT status_shards_pkey PRIMARY KEY (shard);
ALTER TABLE ONLY public.statuses
    ADD CONSTRAINT statuses_pkey PRIMARY KEY (application);
CREATE INDEX applications_by_policy ON public.applications USING btree (policy);
CREATE INDEX feed_entries_in_order ON public.feed_entries USING btree (feed, revision);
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
