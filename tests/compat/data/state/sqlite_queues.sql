BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000),
    created_at INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('01a2f6af-6746-7419-9497-2f75988d4968','1',1799435020103,1799435020103,'janitor');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
INSERT INTO "queues" VALUES('812A0285A617D967FF4A8BC4D6D5A73B','quick',NULL,NULL,NULL,NULL,1,1,1.0,1799435020134,1799435020129,'janitor',1,NULL,NULL,NULL);
INSERT INTO "queues" VALUES('77696F85CA5F70C055C600F1D2AEF7B2','agent',NULL,NULL,NULL,NULL,1,1,1.0,1799435020143,1799435020141,'janitor',1,NULL,NULL,NULL);
INSERT INTO "queues" VALUES('135E6C8CC5F5E6FC162F012E0485DFD8','plain',NULL,2,NULL,NULL,1,1,1.0,1799435020148,1799435020146,'janitor',1,NULL,NULL,NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000)
);
INSERT INTO "workflow_input" VALUES('000000000001-quick-','{"namedArgs":{},"positionalArgs":["quick",1,"installation 3000000006"]}',1799435020282);
INSERT INTO "workflow_input" VALUES('000000000002-quick-','{"namedArgs":{},"positionalArgs":["quick",2,"3000000004#"]}',1799435021228);
INSERT INTO "workflow_input" VALUES('000000000003-quick-','{"namedArgs":{},"positionalArgs":["quick",3,"3000000004#"]}',1799435021374);
INSERT INTO "workflow_input" VALUES('000000000013-quick-','{"namedArgs":{},"positionalArgs":["quick",13,"3000000004#1"]}',1799435021425);
INSERT INTO "workflow_input" VALUES('000000000014-quick-','{"namedArgs":{},"positionalArgs":["quick",14,"3000000004#1"]}',1799435021453);
INSERT INTO "workflow_input" VALUES('000000000015-quick-','{"namedArgs":{},"positionalArgs":["quick",15,"3000000004#1"]}',1799435021459);
INSERT INTO "workflow_input" VALUES('000000000021-quick-','{"namedArgs":{},"positionalArgs":["quick",21,"3000000004#1"]}',1799435021480);
INSERT INTO "workflow_input" VALUES('000000000022-quick-','{"namedArgs":{},"positionalArgs":["quick",22,"3000000004#1"]}',1799435021491);
INSERT INTO "workflow_input" VALUES('000000000021-agent-','{"namedArgs":{},"positionalArgs":["agent",21,"3000000004#1 review 0"]}',1799435021556);
INSERT INTO "workflow_input" VALUES('000000000028-quick-','{"namedArgs":{},"positionalArgs":["quick",28,"3000000004#1"]}',1799435021594);
INSERT INTO "workflow_input" VALUES('000000000029-quick-','{"namedArgs":{},"positionalArgs":["quick",29,"3000000004#1"]}',1799435021717);
INSERT INTO "workflow_input" VALUES('000000000030-quick-','{"namedArgs":{},"positionalArgs":["quick",30,"3000000004#1"]}',1799435022150);
INSERT INTO "workflow_input" VALUES('000000000034-quick-','{"namedArgs":{},"positionalArgs":["quick",34,"3000000004#1"]}',1799435022155);
INSERT INTO "workflow_input" VALUES('000000000038-quick-','{"namedArgs":{},"positionalArgs":["quick",38,"3000000004#1"]}',1799435022163);
INSERT INTO "workflow_input" VALUES('000000000043-quick-','{"namedArgs":{},"positionalArgs":["quick",43,"3000000004#1"]}',1799435022265);
INSERT INTO "workflow_input" VALUES('000000000044-quick-','{"namedArgs":{},"positionalArgs":["quick",44,"3000000004#1"]}',1799435022283);
INSERT INTO "workflow_input" VALUES('000000000050-quick-','{"namedArgs":{},"positionalArgs":["quick",50,"3000000004#"]}',1799435022288);
INSERT INTO "workflow_input" VALUES('000000000060-quick-','{"namedArgs":{},"positionalArgs":["quick",60,"3000000004#2"]}',1799435022310);
INSERT INTO "workflow_input" VALUES('000000000062-quick-','{"namedArgs":{},"positionalArgs":["quick",62,"3000000004#2"]}',1799435022314);
INSERT INTO "workflow_input" VALUES('000000000063-quick-','{"namedArgs":{},"positionalArgs":["quick",63,"3000000004#"]}',1799435022335);
INSERT INTO "workflow_input" VALUES('000000000073-quick-','{"namedArgs":{},"positionalArgs":["quick",73,"3000000004#3"]}',1799435022372);
INSERT INTO "workflow_input" VALUES('000000000074-quick-','{"namedArgs":{},"positionalArgs":["quick",74,"3000000004#3"]}',1799435022407);
INSERT INTO "workflow_input" VALUES('000000000075-quick-','{"namedArgs":{},"positionalArgs":["quick",75,"3000000004#3"]}',1799435022456);
INSERT INTO "workflow_input" VALUES('000000000082-quick-','{"namedArgs":{},"positionalArgs":["quick",82,"3000000004#3"]}',1799435022475);
INSERT INTO "workflow_input" VALUES('000000000086-quick-','{"namedArgs":{},"positionalArgs":["quick",86,"3000000004#3"]}',1799435022489);
INSERT INTO "workflow_input" VALUES('000000000090-quick-','{"namedArgs":{},"positionalArgs":["quick",90,"3000000004#3"]}',1799435022496);
INSERT INTO "workflow_input" VALUES('000000000091-quick-','{"namedArgs":{},"positionalArgs":["quick",91,"3000000004#3"]}',1799435022520);
INSERT INTO "workflow_input" VALUES('000000000090-agent-','{"namedArgs":{},"positionalArgs":["agent",90,"3000000004#3 review 0"]}',1799435022595);
INSERT INTO "workflow_input" VALUES('000000000097-quick-','{"namedArgs":{},"positionalArgs":["quick",97,"3000000004#3"]}',1799435022642);
INSERT INTO "workflow_input" VALUES('000000000098-quick-','{"namedArgs":{},"positionalArgs":["quick",98,"3000000004#3"]}',1799435022764);
INSERT INTO "workflow_input" VALUES('000000000099-quick-','{"namedArgs":{},"positionalArgs":["quick",99,"3000000004#3"]}',1799435022993);
INSERT INTO "workflow_input" VALUES('000000000103-quick-','{"namedArgs":{},"positionalArgs":["quick",103,"3000000004#3"]}',1799435023003);
INSERT INTO "workflow_input" VALUES('000000000107-quick-','{"namedArgs":{},"positionalArgs":["quick",107,"3000000004#3"]}',1799435023007);
INSERT INTO "workflow_input" VALUES('000000000112-quick-','{"namedArgs":{},"positionalArgs":["quick",112,"installation 3000000006"]}',1799435023092);
INSERT INTO "workflow_input" VALUES('000000000113-quick-','{"namedArgs":{},"positionalArgs":["quick",113,"3000000030#"]}',1799435023126);
INSERT INTO "workflow_input" VALUES('000000000114-quick-','{"namedArgs":{},"positionalArgs":["quick",114,"3000000030#1"]}',1799435023229);
INSERT INTO "workflow_input" VALUES('000000000116-quick-','{"namedArgs":{},"positionalArgs":["quick",116,"3000000030#1"]}',1799435023241);
INSERT INTO "workflow_input" VALUES('000000000116-agent-','{"namedArgs":{},"positionalArgs":["agent",116,"3000000030#1 fixloop 0"]}',1799435023290);
INSERT INTO "workflow_input" VALUES('000000000117-quick-','{"namedArgs":{},"positionalArgs":["quick",117,"3000000030#1"]}',1799435023323);
INSERT INTO "workflow_input" VALUES('000000000118-quick-','{"namedArgs":{},"positionalArgs":["quick",118,"3000000030#1"]}',1799435024928);
INSERT INTO "workflow_input" VALUES('000000000123-quick-','{"namedArgs":{},"positionalArgs":["quick",123,"installation 3000000006"]}',1799435025047);
INSERT INTO "workflow_input" VALUES('000000000124-quick-','{"namedArgs":{},"positionalArgs":["quick",124,"3000000038#"]}',1799435025104);
INSERT INTO "workflow_input" VALUES('000000000125-quick-','{"namedArgs":{},"positionalArgs":["quick",125,"3000000038#"]}',1799435025221);
INSERT INTO "workflow_input" VALUES('000000000126-quick-','{"namedArgs":{},"positionalArgs":["quick",126,"3000000038#"]}',1799435025261);
INSERT INTO "workflow_input" VALUES('000000000136-quick-','{"namedArgs":{},"positionalArgs":["quick",136,"3000000038#"]}',1799435025276);
INSERT INTO "workflow_input" VALUES('000000000140-quick-','{"namedArgs":{},"positionalArgs":["quick",140,"3000000038#"]}',1799435025285);
INSERT INTO "workflow_input" VALUES('000000000144-quick-','{"namedArgs":{},"positionalArgs":["quick",144,"3000000038#1"]}',1799435025297);
INSERT INTO "workflow_input" VALUES('000000000146-quick-','{"namedArgs":{},"positionalArgs":["quick",146,"3000000038#1"]}',1799435025301);
INSERT INTO "workflow_input" VALUES('000000000148-quick-','{"namedArgs":{},"positionalArgs":["quick",148,"3000000038#"]}',1799435025395);
INSERT INTO "workflow_input" VALUES('000000000148-plain-','{"namedArgs":{},"positionalArgs":["plain",148,"3000000038# release"]}',1799435025461);
INSERT INTO "workflow_input" VALUES('000000000149-quick-','{"namedArgs":{},"positionalArgs":["quick",149,"3000000038#"]}',1799435025482);
INSERT INTO "workflow_input" VALUES('000000000150-quick-','{"namedArgs":{},"positionalArgs":["quick",150,"3000000038#2"]}',1799435025772);
INSERT INTO "workflow_input" VALUES('000000000151-quick-','{"namedArgs":{},"positionalArgs":["quick",151,"3000000038#2"]}',1799435025791);
INSERT INTO "workflow_input" VALUES('000000000152-quick-','{"namedArgs":{},"positionalArgs":["quick",152,"3000000038#2"]}',1799435025799);
INSERT INTO "workflow_input" VALUES('000000000158-quick-','{"namedArgs":{},"positionalArgs":["quick",158,"3000000038#"]}',1799435025825);
INSERT INTO "workflow_input" VALUES('000000000163-quick-','{"namedArgs":{},"positionalArgs":["quick",163,"3000000038#"]}',1799435025870);
INSERT INTO "workflow_input" VALUES('000000000164-quick-','{"namedArgs":{},"positionalArgs":["quick",164,"3000000038#2"]}',1799435025930);
INSERT INTO "workflow_input" VALUES('000000000165-quick-','{"namedArgs":{},"positionalArgs":["quick",165,"3000000038#"]}',1799435025935);
INSERT INTO "workflow_input" VALUES('000000000166-quick-','{"namedArgs":{},"positionalArgs":["quick",166,"3000000038#2"]}',1799435025941);
INSERT INTO "workflow_input" VALUES('000000000170-quick-','{"namedArgs":{},"positionalArgs":["quick",170,"3000000038#"]}',1799435025953);
INSERT INTO "workflow_input" VALUES('000000000171-quick-','{"namedArgs":{},"positionalArgs":["quick",171,"3000000038#2"]}',1799435026000);
INSERT INTO "workflow_input" VALUES('000000000175-quick-','{"namedArgs":{},"positionalArgs":["quick",175,"3000000038#"]}',1799435026018);
INSERT INTO "workflow_input" VALUES('000000000176-quick-','{"namedArgs":{},"positionalArgs":["quick",176,"3000000038#"]}',1799435026042);
INSERT INTO "workflow_input" VALUES('000000000177-quick-','{"namedArgs":{},"positionalArgs":["quick",177,"3000000038#"]}',1799435026112);
INSERT INTO "workflow_input" VALUES('000000000178-quick-','{"namedArgs":{},"positionalArgs":["quick",178,"3000000038#"]}',1799435026169);
INSERT INTO "workflow_input" VALUES('000000000182-quick-','{"namedArgs":{},"positionalArgs":["quick",182,"installation 3000000006"]}',1799435026402);
INSERT INTO "workflow_input" VALUES('000000000183-quick-','{"namedArgs":{},"positionalArgs":["quick",183,"3000000053#"]}',1799435026580);
INSERT INTO "workflow_input" VALUES('000000000184-quick-','{"namedArgs":{},"positionalArgs":["quick",184,"3000000053#1"]}',1799435026705);
INSERT INTO "workflow_input" VALUES('000000000186-quick-','{"namedArgs":{},"positionalArgs":["quick",186,"3000000053#1"]}',1799435026715);
INSERT INTO "workflow_input" VALUES('000000000186-agent-','{"namedArgs":{},"positionalArgs":["agent",186,"3000000053#1 refactor 0"]}',1799435026788);
INSERT INTO "workflow_input" VALUES('000000000187-quick-','{"namedArgs":{},"positionalArgs":["quick",187,"3000000053#1"]}',1799435026825);
INSERT INTO "workflow_input" VALUES('000000000188-quick-','{"namedArgs":{},"positionalArgs":["quick",188,"3000000053#2"]}',1799435031439);
INSERT INTO "workflow_input" VALUES('000000000190-quick-','{"namedArgs":{},"positionalArgs":["quick",190,"3000000053#2"]}',1799435031454);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000)
);
INSERT INTO "workflow_output" VALUES('000000000002-quick-','null',NULL,1799435021309);
INSERT INTO "workflow_output" VALUES('000000000001-quick-','null',NULL,1799435021312);
INSERT INTO "workflow_output" VALUES('000000000003-quick-','null',NULL,1799435021449);
INSERT INTO "workflow_output" VALUES('000000000013-quick-','null',NULL,1799435021462);
INSERT INTO "workflow_output" VALUES('000000000014-quick-','null',NULL,1799435021503);
INSERT INTO "workflow_output" VALUES('000000000015-quick-','null',NULL,1799435021519);
INSERT INTO "workflow_output" VALUES('000000000021-quick-','null',NULL,1799435021583);
INSERT INTO "workflow_output" VALUES('000000000022-quick-','null',NULL,1799435021646);
INSERT INTO "workflow_output" VALUES('000000000028-quick-','null',NULL,1799435021721);
INSERT INTO "workflow_output" VALUES('000000000029-quick-','null',NULL,1799435021764);
INSERT INTO "workflow_output" VALUES('000000000021-agent-','null',NULL,1799435022152);
INSERT INTO "workflow_output" VALUES('000000000030-quick-','null',NULL,1799435022173);
INSERT INTO "workflow_output" VALUES('000000000034-quick-','null',NULL,1799435022187);
INSERT INTO "workflow_output" VALUES('000000000038-quick-','null',NULL,1799435022208);
INSERT INTO "workflow_output" VALUES('000000000043-quick-','null',NULL,1799435022323);
INSERT INTO "workflow_output" VALUES('000000000060-quick-','null',NULL,1799435022348);
INSERT INTO "workflow_output" VALUES('000000000073-quick-','null',NULL,1799435022422);
INSERT INTO "workflow_output" VALUES('000000000050-quick-','null',NULL,1799435022427);
INSERT INTO "workflow_output" VALUES('000000000044-quick-','null',NULL,1799435022485);
INSERT INTO "workflow_output" VALUES('000000000074-quick-','null',NULL,1799435022501);
INSERT INTO "workflow_output" VALUES('000000000063-quick-','null',NULL,1799435022505);
INSERT INTO "workflow_output" VALUES('000000000075-quick-','null',NULL,1799435022537);
INSERT INTO "workflow_output" VALUES('000000000062-quick-','null',NULL,1799435022542);
INSERT INTO "workflow_output" VALUES('000000000082-quick-','null',NULL,1799435022553);
INSERT INTO "workflow_output" VALUES('000000000086-quick-','null',NULL,1799435022572);
INSERT INTO "workflow_output" VALUES('000000000090-quick-','null',NULL,1799435022615);
INSERT INTO "workflow_output" VALUES('000000000091-quick-','null',NULL,1799435022671);
INSERT INTO "workflow_output" VALUES('000000000097-quick-','null',NULL,1799435022761);
INSERT INTO "workflow_output" VALUES('000000000098-quick-','null',NULL,1799435022805);
INSERT INTO "workflow_output" VALUES('000000000090-agent-','null',NULL,1799435022991);
INSERT INTO "workflow_output" VALUES('000000000099-quick-','null',NULL,1799435023014);
INSERT INTO "workflow_output" VALUES('000000000103-quick-','null',NULL,1799435023028);
INSERT INTO "workflow_output" VALUES('000000000107-quick-','null',NULL,1799435023048);
INSERT INTO "workflow_output" VALUES('000000000112-quick-','null',NULL,1799435023181);
INSERT INTO "workflow_output" VALUES('000000000113-quick-','null',NULL,1799435023183);
INSERT INTO "workflow_output" VALUES('000000000114-quick-','null',NULL,1799435023247);
INSERT INTO "workflow_output" VALUES('000000000116-quick-','null',NULL,1799435023320);
INSERT INTO "workflow_output" VALUES('000000000117-quick-','null',NULL,1799435023418);
INSERT INTO "workflow_output" VALUES('000000000116-agent-','null',NULL,1799435024922);
INSERT INTO "workflow_output" VALUES('000000000118-quick-','null',NULL,1799435024979);
INSERT INTO "workflow_output" VALUES('000000000123-quick-','null',NULL,1799435025153);
INSERT INTO "workflow_output" VALUES('000000000124-quick-','null',NULL,1799435025166);
INSERT INTO "workflow_output" VALUES('000000000125-quick-','null',NULL,1799435025270);
INSERT INTO "workflow_output" VALUES('000000000144-quick-','null',NULL,1799435025340);
INSERT INTO "workflow_output" VALUES('000000000126-quick-','null',NULL,1799435025344);
INSERT INTO "workflow_output" VALUES('000000000136-quick-','null',NULL,1799435025372);
INSERT INTO "workflow_output" VALUES('000000000146-quick-','null',NULL,1799435025401);
INSERT INTO "workflow_output" VALUES('000000000140-quick-','null',NULL,1799435025417);
INSERT INTO "workflow_output" VALUES('000000000148-quick-','null',NULL,1799435025517);
INSERT INTO "workflow_output" VALUES('000000000148-plain-','null',NULL,1799435025807);
INSERT INTO "workflow_output" VALUES('000000000150-quick-','null',NULL,1799435025814);
INSERT INTO "workflow_output" VALUES('000000000158-quick-','null',NULL,1799435025866);
INSERT INTO "workflow_output" VALUES('000000000151-quick-','null',NULL,1799435025869);
INSERT INTO "workflow_output" VALUES('000000000152-quick-','null',NULL,1799435025958);
INSERT INTO "workflow_output" VALUES('000000000163-quick-','null',NULL,1799435025982);
INSERT INTO "workflow_output" VALUES('000000000164-quick-','null',NULL,1799435026022);
INSERT INTO "workflow_output" VALUES('000000000165-quick-','null',NULL,1799435026055);
INSERT INTO "workflow_output" VALUES('000000000166-quick-','null',NULL,1799435026101);
INSERT INTO "workflow_output" VALUES('000000000170-quick-','null',NULL,1799435026118);
INSERT INTO "workflow_output" VALUES('000000000171-quick-','null',NULL,1799435026162);
INSERT INTO "workflow_output" VALUES('000000000176-quick-','null',NULL,1799435026206);
INSERT INTO "workflow_output" VALUES('000000000177-quick-','null',NULL,1799435026261);
INSERT INTO "workflow_output" VALUES('000000000178-quick-','null',NULL,1799435026328);
INSERT INTO "workflow_output" VALUES('000000000183-quick-','null',NULL,1799435026651);
INSERT INTO "workflow_output" VALUES('000000000182-quick-','null',NULL,1799435026661);
INSERT INTO "workflow_output" VALUES('000000000184-quick-','null',NULL,1799435026737);
INSERT INTO "workflow_output" VALUES('000000000186-quick-','null',NULL,1799435026816);
INSERT INTO "workflow_output" VALUES('000000000187-quick-','null',NULL,1799435026966);
INSERT INTO "workflow_output" VALUES('000000000188-quick-','null',NULL,1799435031472);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
INSERT INTO "workflow_schedules" VALUES('01a2f6af-8098-73a2-aca0-88855bbbc67f','3000000053/fixloop-round','tick',NULL,'0 0 1 1 *','ACTIVE','{"repository":3000000053,"name":"fixloop-round"}',NULL,0,NULL,NULL,'janitor',NULL,NULL,NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('000000000001-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435020281,1799435021311,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435021147,NULL,0,'installation 3000000006',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435021311,'null',NULL,NULL,0,'janitor','9179af7f-c7cb-44fc-b646-1bd3430dc18b',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000002-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435021228,1799435021308,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435021253,NULL,0,'3000000004#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435021308,'null',NULL,NULL,0,'janitor','80955a64-ab69-4833-a490-5f4a42ef3f1e',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000003-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435021373,1799435021448,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435021389,NULL,0,'3000000004#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435021448,'null',NULL,NULL,0,'janitor','ae532901-25f5-424d-bb81-42582b54c980',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000013-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435021424,1799435021461,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435021446,NULL,0,'3000000004#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435021461,'null',NULL,NULL,0,'janitor','d302d615-4833-442a-8c6e-a3a823a362d3',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000014-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435021453,1799435021502,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435021469,NULL,0,'3000000004#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435021502,'null',NULL,NULL,0,'janitor','559be1f9-7189-4115-9ae7-63d62876ccdc',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000015-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435021458,1799435021518,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435021511,NULL,0,'3000000004#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435021518,'null',NULL,NULL,0,'janitor','bd4907e4-373a-4cab-bcf7-2ebcd02f5f48',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000021-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435021479,1799435021583,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435021526,NULL,0,'3000000004#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435021583,'null',NULL,NULL,0,'janitor','c13936bb-c351-4cc9-9b9d-571f10313199',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000022-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435021491,1799435021645,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435021598,NULL,0,'3000000004#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435021645,'null',NULL,NULL,0,'janitor','d0637ff0-70c5-4795-80ed-8b72c48a77df',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000021-agent-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435021555,1799435022151,'1','',NULL,NULL,1,'agent',NULL,NULL,NULL,1799435021568,NULL,0,'3000000004#1 review 0',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022151,'null',NULL,NULL,0,'janitor','0b577e57-5c68-49e7-8101-07df63c7f782',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000028-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435021593,1799435021720,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435021669,NULL,0,'3000000004#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435021720,'null',NULL,NULL,0,'janitor','3c81220c-4539-4e9c-afae-eedcaff66e76',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000029-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435021716,1799435021763,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435021737,NULL,0,'3000000004#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435021763,'null',NULL,NULL,0,'janitor','7f3df257-61c3-4ab4-bd1b-9d4f932d4354',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000030-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022150,1799435022172,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022161,NULL,0,'3000000004#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022172,'null',NULL,NULL,0,'janitor','70e48ea3-027a-414b-8761-ee9efdedb734',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000034-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022154,1799435022187,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022180,NULL,0,'3000000004#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022187,'null',NULL,NULL,0,'janitor','d7794fc3-1615-47b6-a4f1-78868ab70788',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000038-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022162,1799435022208,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022194,NULL,0,'3000000004#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022208,'null',NULL,NULL,0,'janitor','27e06935-b9e2-4f0a-a6b5-01f7d6eeb46d',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000043-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022265,1799435022323,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022277,NULL,0,'3000000004#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022323,'null',NULL,NULL,0,'janitor','1bd7425f-9d0e-4174-8105-77b685daa0ab',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000044-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022282,1799435022484,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022354,NULL,0,'3000000004#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022484,'null',NULL,NULL,0,'janitor','5667ae20-5237-4c62-b8c2-7324e552417b',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000050-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022288,1799435022427,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022304,NULL,0,'3000000004#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022427,'null',NULL,NULL,0,'janitor','d7c3bb97-2cba-43ce-890d-307876e85016',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000060-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022310,1799435022348,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022330,NULL,0,'3000000004#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022348,'null',NULL,NULL,0,'janitor','a97a1bb2-6891-49cc-a415-580f87f5d9d1',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000062-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022314,1799435022541,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022383,NULL,0,'3000000004#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022541,'null',NULL,NULL,0,'janitor','aec4b3f1-3589-4bd4-a04e-bfc003e009bf',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000063-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022334,1799435022505,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022450,NULL,0,'3000000004#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022505,'null',NULL,NULL,0,'janitor','2f9dffcf-a6a4-447f-99d9-46c4c9e1f359',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000073-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022371,1799435022422,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022383,NULL,0,'3000000004#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022422,'null',NULL,NULL,0,'janitor','5db602cf-7588-45e9-9154-1a508875a253',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000074-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022407,1799435022501,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022450,NULL,0,'3000000004#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022501,'null',NULL,NULL,0,'janitor','1dd8d53f-10d4-4d96-87fc-157ddef5b4ac',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000075-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022456,1799435022535,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022517,NULL,0,'3000000004#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022535,'null',NULL,NULL,0,'janitor','222d12b9-d293-4d2f-843f-bdb8b9c429ae',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000082-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022473,1799435022552,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022547,NULL,0,'3000000004#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022552,'null',NULL,NULL,0,'janitor','e80f1031-dd30-44c8-9a15-221e16e5e4a2',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000086-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022489,1799435022572,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022560,NULL,0,'3000000004#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022572,'null',NULL,NULL,0,'janitor','97c5c8d5-7c5e-470c-b88c-bdf14d5cd020',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000090-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022496,1799435022615,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022580,NULL,0,'3000000004#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022615,'null',NULL,NULL,0,'janitor','f49d0fdd-fb2a-47e3-bce6-9cdfc69963ed',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000091-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022520,1799435022670,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022628,NULL,0,'3000000004#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022670,'null',NULL,NULL,0,'janitor','76ad5945-3918-446b-b25d-70d2951bd677',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000090-agent-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022595,1799435022990,'1','',NULL,NULL,1,'agent',NULL,NULL,NULL,1799435022610,NULL,0,'3000000004#3 review 0',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022990,'null',NULL,NULL,0,'janitor','7fc44853-010b-4276-ad7b-70dd5f74e029',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000097-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022642,1799435022761,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022686,NULL,0,'3000000004#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022761,'null',NULL,NULL,0,'janitor','5caff691-c74c-4e70-978a-c7aac4c5565b',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000098-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022764,1799435022804,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435022780,NULL,0,'3000000004#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435022804,'null',NULL,NULL,0,'janitor','658bf61d-18bd-4677-8747-606820a87c23',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000099-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435022993,1799435023014,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435023001,NULL,0,'3000000004#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435023014,'null',NULL,NULL,0,'janitor','44622cef-8347-47af-9f79-51ea1f292d2c',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000103-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435023003,1799435023027,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435023018,NULL,0,'3000000004#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435023027,'null',NULL,NULL,0,'janitor','e9c5adbc-4a3a-43dd-bda0-fa0cad81fc36',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000107-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435023007,1799435023048,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435023035,NULL,0,'3000000004#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435023048,'null',NULL,NULL,0,'janitor','e4a31b45-3beb-467c-b77f-eee1701bb795',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000112-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435023092,1799435023181,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435023101,NULL,0,'installation 3000000006',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435023181,'null',NULL,NULL,0,'janitor','13c2762e-bc0b-4677-8dbc-fc1a49350f4b',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000113-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435023126,1799435023183,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435023143,NULL,0,'3000000030#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435023183,'null',NULL,NULL,0,'janitor','1c40962b-b24c-4297-9ea9-ac1bb252c47c',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000114-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435023227,1799435023247,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435023238,NULL,0,'3000000030#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435023247,'null',NULL,NULL,0,'janitor','7ce97179-398f-4e3f-a171-620802b3a380',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000116-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435023241,1799435023319,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435023255,NULL,0,'3000000030#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435023319,'null',NULL,NULL,0,'janitor','c5afce0c-bc31-4617-a43a-f0196c48eff7',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000116-agent-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435023289,1799435024922,'1','',NULL,NULL,1,'agent',NULL,NULL,NULL,1799435023305,NULL,0,'3000000030#1 fixloop 0',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435024922,'null',NULL,NULL,0,'janitor','ecbacded-94da-4459-a927-806f7e910031',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000117-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435023323,1799435023417,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435023336,NULL,0,'3000000030#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435023417,'null',NULL,NULL,0,'janitor','d1a7ecb7-a9ee-433f-8e7b-4b9e82e91e19',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000118-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435024927,1799435024978,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435024952,NULL,0,'3000000030#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435024978,'null',NULL,NULL,0,'janitor','b8dda61c-1f41-414a-b308-54b1d008f21e',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000123-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025046,1799435025146,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025056,NULL,0,'installation 3000000006',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025146,'null',NULL,NULL,0,'janitor','36264828-3213-43c3-b4bc-be7de9e16098',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000124-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025102,1799435025165,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025124,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025165,'null',NULL,NULL,0,'janitor','68a98cdf-4fd6-46c9-b8ff-017e6d7afb92',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000125-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025221,1799435025269,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025239,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025269,'null',NULL,NULL,0,'janitor','118f3c6d-1d0c-4d61-8a88-c361af8f6b90',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000126-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025261,1799435025343,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025282,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025343,'null',NULL,NULL,0,'janitor','96b04e25-96e5-402f-af5b-66661fe514f4',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000136-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025273,1799435025369,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025351,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025369,'null',NULL,NULL,0,'janitor','160f264a-50d0-488b-9e33-6dd56a8eaa8d',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000140-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025285,1799435025417,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025388,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025417,'null',NULL,NULL,0,'janitor','4aae7c2c-74b1-4568-8087-3cc1e581b93e',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000144-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025296,1799435025340,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025319,NULL,0,'3000000038#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025340,'null',NULL,NULL,0,'janitor','fa08734a-105d-4085-be3e-21bf2cd6c021',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000146-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025301,1799435025400,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025351,NULL,0,'3000000038#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025400,'null',NULL,NULL,0,'janitor','18b85acc-2d58-4331-a23d-06a078495e35',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000148-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025393,1799435025517,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025433,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025517,'null',NULL,NULL,0,'janitor','144465a1-0c5b-431b-9400-3372f3c9fb91',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000148-plain-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025461,1799435025807,'1','',NULL,NULL,1,'plain',NULL,NULL,NULL,1799435025477,NULL,0,'3000000038# release',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025807,'null',NULL,NULL,0,'janitor','8bf2fa0f-d880-4a57-b116-0cfae78a56a0',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000149-quick-','DELAYED','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025481,1799435025481,'1','',NULL,NULL,0,'quick',NULL,NULL,NULL,NULL,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',1799442225447,0,0,NULL,'null',NULL,NULL,0,'janitor','cb9e81aa-7bf2-4139-99ce-80b0166a29d0',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000150-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025772,1799435025814,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025786,NULL,0,'3000000038#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025814,'null',NULL,NULL,0,'janitor','c5d57c38-b0df-4d30-aa5a-3a6a4b5b052c',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000151-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025791,1799435025869,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025833,NULL,0,'3000000038#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025869,'null',NULL,NULL,0,'janitor','dd0b3150-0e0e-414a-8861-a554f2df7edc',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000152-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025799,1799435025958,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025877,NULL,0,'3000000038#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025958,'null',NULL,NULL,0,'janitor','d2614c57-a888-4022-b36c-6310df84f40e',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000158-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025823,1799435025866,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025833,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025866,'null',NULL,NULL,0,'janitor','b8994879-9d2c-4cf5-abdf-a9829efed317',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000163-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025870,1799435025979,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025877,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435025979,'null',NULL,NULL,0,'janitor','10c16f72-1359-4786-bca9-ee952caf6ae5',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000164-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025930,1799435026021,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025987,NULL,0,'3000000038#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026021,'null',NULL,NULL,0,'janitor','7f5d2fd7-dc22-43ec-9bf2-d8e86f1f1659',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000165-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025935,1799435026054,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435025987,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026054,'null',NULL,NULL,0,'janitor','21622a7e-f375-4587-a91b-78b315e6ff46',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000166-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025940,1799435026098,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435026073,NULL,0,'3000000038#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026098,'null',NULL,NULL,0,'janitor','43b3858e-4485-4027-a790-91badfcb2331',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000170-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025952,1799435026118,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435026106,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026118,'null',NULL,NULL,0,'janitor','3656a55c-9a4e-4e16-a631-45d8c30df62b',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000171-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435025999,1799435026162,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435026126,NULL,0,'3000000038#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026162,'null',NULL,NULL,0,'janitor','1072a94f-1515-4c08-847e-e2ac24f723bc',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000175-quick-','DELAYED','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435026015,1799435026015,'1','',NULL,NULL,0,'quick',NULL,NULL,NULL,NULL,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',1799442225895,0,0,NULL,'null',NULL,NULL,0,'janitor','751c4918-e820-4380-a400-37667c583e78',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000176-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435026041,1799435026205,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435026159,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026205,'null',NULL,NULL,0,'janitor','e116d1b9-4785-4025-806a-22633c82a3f1',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000177-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435026111,1799435026261,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435026215,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026261,'null',NULL,NULL,0,'janitor','029342a9-f853-4a7d-b581-53166d6576f0',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000178-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435026169,1799435026327,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435026274,NULL,0,'3000000038#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026327,'null',NULL,NULL,0,'janitor','bbbd8eec-78c6-4a13-83f1-08473a6894dc',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000182-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435026402,1799435026661,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435026423,NULL,0,'installation 3000000006',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026661,'null',NULL,NULL,0,'janitor','914ad551-d3f2-4507-bbcd-880afbc7f3eb',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000183-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435026580,1799435026651,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435026610,NULL,0,'3000000053#',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026651,'null',NULL,NULL,0,'janitor','ca4c2491-766f-4cfc-8801-4c4caced4fab',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000184-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435026703,1799435026737,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435026722,NULL,0,'3000000053#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026737,'null',NULL,NULL,0,'janitor','2d43c6e7-3923-4f87-a570-dd2e338717ec',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000186-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435026714,1799435026815,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435026751,NULL,0,'3000000053#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026815,'null',NULL,NULL,0,'janitor','06c61141-7635-4638-961d-d88e4a39a136',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000186-agent-','PENDING','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435026788,1799435026806,'1','',NULL,NULL,1,'agent',NULL,NULL,NULL,1799435026806,NULL,0,'3000000053#1 refactor 0',NULL,'01a2f6af-8169-73b4-a0c6-37ef15df6916',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'janitor','50396510-e882-45a5-9cf6-5c42a4967d32',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000187-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435026824,1799435026966,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435026859,NULL,0,'3000000053#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435026966,'null',NULL,NULL,0,'janitor','01169b19-10d5-42ef-93e1-f3d676095c2c',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000188-quick-','SUCCESS','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435031439,1799435031472,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435031459,NULL,0,'3000000053#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799435031472,'null',NULL,NULL,0,'janitor','597fbb4c-9e98-4311-9c49-b736b3633449',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('000000000190-quick-','PENDING','work',NULL,NULL,NULL,NULL,NULL,NULL,'host-1baa394d',1799435031454,1799435031480,'1','',NULL,NULL,1,'quick',NULL,NULL,NULL,1799435031480,NULL,0,'3000000053#2',NULL,'01a2f6af-93b2-76a0-a26d-76c654e1145e',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'janitor','de3ab999-c3e3-4650-9139-e17bf457f685',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;
