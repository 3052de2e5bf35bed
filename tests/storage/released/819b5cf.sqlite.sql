BEGIN TRANSACTION;
CREATE TABLE effects (event_id text, handler text, note text);
INSERT INTO "effects" VALUES('done','each',NULL);
INSERT INTO "effects" VALUES('done','once',NULL);
INSERT INTO "effects" VALUES('forward-dead','each',NULL);
INSERT INTO "effects" VALUES('forward-dead','once',NULL);
INSERT INTO "effects" VALUES('chain-1','each',NULL);
INSERT INTO "effects" VALUES('chain-2','each',NULL);
INSERT INTO "effects" VALUES('chain-3','each',NULL);
INSERT INTO "effects" VALUES('chain-3','once',NULL);
CREATE TABLE webhook_actions (
	event BIGINT NOT NULL, 
	at DATETIME NOT NULL, 
	action TEXT NOT NULL, 
	operator TEXT NOT NULL
);
CREATE TABLE webhook_alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT webhook_alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "webhook_alembic_version" VALUES('0001');
CREATE TABLE webhook_alerts (
	name TEXT NOT NULL, 
	due_at DATETIME NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE webhook_attempts (
	event BIGINT NOT NULL, 
	at DATETIME NOT NULL, 
	result TEXT NOT NULL, 
	handlers TEXT, 
	error TEXT, 
	traceback TEXT, 
	duration_ms DOUBLE
);
INSERT INTO "webhook_attempts" VALUES(1,'2027-01-04 16:45:03.873137','processed','each once out',NULL,NULL,0.979);
INSERT INTO "webhook_attempts" VALUES(2,'2027-01-04 16:45:03.887436','dead','each','RuntimeError: out of order','Traceback (most recent call last):
  File "/site/hooks.py", line 10, in each
    raise RuntimeError("out of order")
RuntimeError: out of order
',0.565);
INSERT INTO "webhook_attempts" VALUES(3,'2027-01-04 16:45:03.895568','processed','each once out',NULL,NULL,0.408);
INSERT INTO "webhook_attempts" VALUES(5,'2027-01-04 16:45:11.317676','processed','each out',NULL,NULL,0.784);
INSERT INTO "webhook_attempts" VALUES(6,'2027-01-04 16:45:11.533304','processed','each out',NULL,NULL,4.488);
INSERT INTO "webhook_attempts" VALUES(7,'2027-01-04 16:45:11.592505','processed','each once out',NULL,NULL,0.529);
INSERT INTO "webhook_attempts" VALUES(8,'2027-01-04 16:45:11.660841','failed','each','RuntimeError: out of order','Traceback (most recent call last):
  File "/site/hooks.py", line 10, in each
    raise RuntimeError("out of order")
RuntimeError: out of order
',0.679);
INSERT INTO "webhook_attempts" VALUES(9,'2027-01-04 16:45:12.725887','failed','each','TimeoutError: each ran past its time limit of 1 s','Traceback (most recent call last):
  File "/site/hooks.py", line 13, in each
    time.sleep(600)
TimeoutError: each ran past its time limit of 1 s
',1019.307);
CREATE TABLE webhook_counters (
	minute INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	source TEXT NOT NULL, 
	label TEXT NOT NULL, 
	value DOUBLE NOT NULL, 
	PRIMARY KEY (minute, name, source, label)
);
INSERT INTO "webhook_counters" VALUES(0,'forward_seconds','','0.0025',1.0);
INSERT INTO "webhook_counters" VALUES(0,'forward_seconds','','0.01',1.0);
INSERT INTO "webhook_counters" VALUES(0,'forward_seconds','','sum',1.29958940001415612641e-02);
INSERT INTO "webhook_counters" VALUES(0,'forwards','out','dead',1.0);
INSERT INTO "webhook_counters" VALUES(0,'forwards','out','delivered',1.0);
INSERT INTO "webhook_counters" VALUES(0,'handler_failures','pay','payment.paid',3.0);
INSERT INTO "webhook_counters" VALUES(0,'outcomes','pay','applied',5.0);
INSERT INTO "webhook_counters" VALUES(0,'outcomes','pay','dead',1.0);
INSERT INTO "webhook_counters" VALUES(0,'processing_seconds','','0.1',2.0);
INSERT INTO "webhook_counters" VALUES(0,'processing_seconds','','sum',0.545466);
INSERT INTO "webhook_counters" VALUES(29984685,'forward_seconds','','0.0025',1.0);
INSERT INTO "webhook_counters" VALUES(29984685,'forward_seconds','','0.01',1.0);
INSERT INTO "webhook_counters" VALUES(29984685,'forward_seconds','','sum',1.29958940001415612641e-02);
INSERT INTO "webhook_counters" VALUES(29984685,'forwards','out','dead',1.0);
INSERT INTO "webhook_counters" VALUES(29984685,'forwards','out','delivered',1.0);
INSERT INTO "webhook_counters" VALUES(29984685,'handler_failures','pay','payment.paid',3.0);
INSERT INTO "webhook_counters" VALUES(29984685,'outcomes','pay','applied',5.0);
INSERT INTO "webhook_counters" VALUES(29984685,'outcomes','pay','dead',1.0);
INSERT INTO "webhook_counters" VALUES(29984685,'processing_seconds','','0.1',2.0);
INSERT INTO "webhook_counters" VALUES(29984685,'processing_seconds','','sum',0.545466);
INSERT INTO "webhook_counters" VALUES(0,'acknowledgement_seconds','','0.0025',2.0);
INSERT INTO "webhook_counters" VALUES(0,'acknowledgement_seconds','','0.01',3.0);
INSERT INTO "webhook_counters" VALUES(0,'acknowledgement_seconds','','sum',5.11491340007523831445e-02);
INSERT INTO "webhook_counters" VALUES(0,'deliveries','pay','accepted',9.0);
INSERT INTO "webhook_counters" VALUES(0,'outcomes','pay','quarantined',1.0);
INSERT INTO "webhook_counters" VALUES(29984685,'acknowledgement_seconds','','0.0025',2.0);
INSERT INTO "webhook_counters" VALUES(29984685,'acknowledgement_seconds','','0.01',3.0);
INSERT INTO "webhook_counters" VALUES(29984685,'acknowledgement_seconds','','sum',5.11491340007523831445e-02);
INSERT INTO "webhook_counters" VALUES(29984685,'deliveries','pay','accepted',9.0);
INSERT INTO "webhook_counters" VALUES(29984685,'outcomes','pay','quarantined',1.0);
INSERT INTO "webhook_counters" VALUES(0,'acknowledgement_seconds','','0.005',3.0);
INSERT INTO "webhook_counters" VALUES(0,'acknowledgement_seconds','','0.025',1.0);
INSERT INTO "webhook_counters" VALUES(29984685,'acknowledgement_seconds','','0.005',3.0);
INSERT INTO "webhook_counters" VALUES(29984685,'acknowledgement_seconds','','0.025',1.0);
INSERT INTO "webhook_counters" VALUES(0,'forward_seconds','','0.005',1.0);
INSERT INTO "webhook_counters" VALUES(0,'forwards','out','failed',1.0);
INSERT INTO "webhook_counters" VALUES(0,'outcomes','pay','failed',2.0);
INSERT INTO "webhook_counters" VALUES(0,'processing_seconds','','0.05',1.0);
INSERT INTO "webhook_counters" VALUES(0,'processing_seconds','','0.25',2.0);
INSERT INTO "webhook_counters" VALUES(29984685,'forward_seconds','','0.005',1.0);
INSERT INTO "webhook_counters" VALUES(29984685,'forwards','out','failed',1.0);
INSERT INTO "webhook_counters" VALUES(29984685,'outcomes','pay','failed',2.0);
INSERT INTO "webhook_counters" VALUES(29984685,'processing_seconds','','0.05',1.0);
INSERT INTO "webhook_counters" VALUES(29984685,'processing_seconds','','0.25',2.0);
CREATE TABLE webhook_deliveries (
	id BIGINT NOT NULL, 
	headers TEXT NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "webhook_deliveries" VALUES(1799081103819212136,'{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"done","x-webhook-timestamp":"1799081103"}',X'7B22737065635F76657273696F6E223A2022323032342D30362D3031222C20226576656E745F6964223A2022646F6E65222C20226576656E745F74797065223A20227061796D656E742E70616964222C20227265736F757263655F6964223A20227231222C20226F636375727265645F6174223A2022323032362D30312D30315430303A30303A30302B30303A3030222C202264617461223A207B7D7D');
INSERT INTO "webhook_deliveries" VALUES(1799081103829559258,'{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"dead","x-webhook-timestamp":"1799081103"}',X'7B22737065635F76657273696F6E223A2022323032342D30362D3031222C20226576656E745F6964223A202264656164222C20226576656E745F74797065223A20227061796D656E742E70616964222C20227265736F757263655F6964223A20227232222C20226F636375727265645F6174223A2022323032362D30312D30315430303A30303A30302B30303A3030222C202264617461223A207B7D7D');
INSERT INTO "webhook_deliveries" VALUES(1799081103841517984,'{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"forward-dead","x-webhook-timestamp":"1799081103"}',X'7B22737065635F76657273696F6E223A2022323032342D30362D3031222C20226576656E745F6964223A2022666F72776172642D64656164222C20226576656E745F74797065223A20227061796D656E742E70616964222C20227265736F757263655F6964223A20227233222C20226F636375727265645F6174223A2022323032362D30312D30315430303A30303A30302B30303A3030222C202264617461223A207B7D7D');
INSERT INTO "webhook_deliveries" VALUES(1799081103849930031,'{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"quarantined","x-webhook-timestamp":"1799081103"}',X'7B22737065635F76657273696F6E223A2022323039392D30312D3031222C20226576656E745F6964223A202271756172616E74696E6564222C20226576656E745F74797065223A20227061796D656E742E70616964222C20227265736F757263655F6964223A20227234222C20226F636375727265645F6174223A2022323032362D30312D30315430303A30303A30302B30303A3030222C202264617461223A207B7D7D');
INSERT INTO "webhook_deliveries" VALUES(1799081111147055664,'{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"chain-1","x-webhook-timestamp":"1799081111"}',X'7B22737065635F76657273696F6E223A2022323032342D30362D3031222C20226576656E745F6964223A2022636861696E2D31222C20226576656E745F74797065223A20227061796D656E742E63726561746564222C20227265736F757263655F6964223A20227235222C20226F636375727265645F6174223A2022323032362D30312D30315430303A30303A30312B30303A3030222C202264617461223A207B7D7D');
INSERT INTO "webhook_deliveries" VALUES(1799081111325131737,'{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"chain-2","x-webhook-timestamp":"1799081111"}',X'7B22737065635F76657273696F6E223A2022323032342D30362D3031222C20226576656E745F6964223A2022636861696E2D32222C20226576656E745F74797065223A20227061796D656E742E70656E64696E67222C20227265736F757263655F6964223A20227235222C20226F636375727265645F6174223A2022323032362D30312D30315430303A30303A30322B30303A3030222C202264617461223A207B7D7D');
INSERT INTO "webhook_deliveries" VALUES(1799081111554907345,'{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"chain-3","x-webhook-timestamp":"1799081111"}',X'7B22737065635F76657273696F6E223A2022323032342D30362D3031222C20226576656E745F6964223A2022636861696E2D33222C20226576656E745F74797065223A20227061796D656E742E70616964222C20227265736F757263655F6964223A20227235222C20226F636375727265645F6174223A2022323032362D30312D30315430303A30303A30332B30303A3030222C202264617461223A207B7D7D');
INSERT INTO "webhook_deliveries" VALUES(1799081111622681109,'{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"failed","x-webhook-timestamp":"1799081111"}',X'7B22737065635F76657273696F6E223A2022323032342D30362D3031222C20226576656E745F6964223A20226661696C6564222C20226576656E745F74797065223A20227061796D656E742E70616964222C20227265736F757263655F6964223A20227236222C20226F636375727265645F6174223A2022323032362D30312D30315430303A30303A30302B30303A3030222C202264617461223A207B7D7D');
INSERT INTO "webhook_deliveries" VALUES(1799081111689609226,'{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"solo","x-webhook-timestamp":"1799081111"}',X'7B22737065635F76657273696F6E223A2022323032342D30362D3031222C20226576656E745F6964223A2022736F6C6F222C20226576656E745F74797065223A20227061796D656E742E70616964222C20227265736F757263655F6964223A20227237222C20226F636375727265645F6174223A2022323032362D30312D30315430303A30303A30302B30303A3030222C202264617461223A207B7D7D');
INSERT INTO "webhook_deliveries" VALUES(1799081119876939356,'{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"claimed","x-webhook-timestamp":"1799081119"}',X'7B22737065635F76657273696F6E223A2022323032342D30362D3031222C20226576656E745F6964223A2022636C61696D6564222C20226576656E745F74797065223A20227061796D656E742E70616964222C20227265736F757263655F6964223A20227238222C20226F636375727265645F6174223A2022323032362D30312D30315430303A30303A30302B30303A3030222C202264617461223A207B7D7D');
INSERT INTO "webhook_deliveries" VALUES(1799081119952761512,'{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"received","x-webhook-timestamp":"1799081119"}',X'7B22737065635F76657273696F6E223A2022323032342D30362D3031222C20226576656E745F6964223A20227265636569766564222C20226576656E745F74797065223A20227061796D656E742E736574746C6564222C20227265736F757263655F6964223A20227231222C20226F636375727265645F6174223A2022323032362D30312D30315430303A30303A30312B30303A3030222C202264617461223A207B7D7D');
INSERT INTO "webhook_deliveries" VALUES(1799081119955558073,'{"user-agent":"python-urllib3/2.8.1","content-type":"application/json","x-webhook-id":"chain-4","x-webhook-timestamp":"1799081119"}',X'7B22737065635F76657273696F6E223A2022323032342D30362D3031222C20226576656E745F6964223A2022636861696E2D34222C20226576656E745F74797065223A20227061796D656E742E736574746C6564222C20227265736F757263655F6964223A20227235222C20226F636375727265645F6174223A2022323032362D30312D30315430303A30303A30342B30303A3030222C202264617461223A207B7D7D');
CREATE TABLE webhook_destinations (
	name TEXT NOT NULL, 
	failures INTEGER NOT NULL, 
	held_until DATETIME, 
	next_slot DATETIME, 
	PRIMARY KEY (name)
);
INSERT INTO "webhook_destinations" VALUES('out',2,NULL,NULL);
CREATE TABLE webhook_events (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	source TEXT NOT NULL, 
	event_id TEXT NOT NULL, 
	event_type TEXT NOT NULL, 
	resource_id TEXT, 
	spec_version TEXT, 
	occurred_at DATETIME, 
	received_at DATETIME NOT NULL, 
	delivery_id BIGINT NOT NULL, 
	body_sha256 TEXT NOT NULL, 
	position INTEGER, 
	item_sha256 TEXT, 
	key_id TEXT NOT NULL, 
	signed_at DATETIME, 
	freshness TEXT NOT NULL, 
	status TEXT NOT NULL, 
	reason TEXT, 
	last_error TEXT, 
	processed_at DATETIME, 
	handled TEXT, 
	passed_over TEXT, 
	lifecycle TEXT, 
	resource_attempt TEXT, 
	state TEXT, 
	sequence BIGINT, 
	ranked_at DATETIME, 
	sent_resource_id TEXT, 
	outcome TEXT, 
	previous_state TEXT, 
	decided_by TEXT
);
INSERT INTO "webhook_events" VALUES(1,'pay','done','payment.paid','r1','2024-06-01','2026-01-01 00:00:00.000000','2027-01-04 16:45:03.817306',1799081103819212136,'30933e820552105d6ce066416cc3140ef896102eecac321124e661d840a472e6',NULL,NULL,'1','2027-01-04 16:45:03.000000','fresh','processed',NULL,NULL,'2027-01-04 16:45:03.873921','each once out',NULL,'payment','','paid',NULL,'2026-01-01 00:00:00.000000',NULL,'applied',NULL,NULL);
INSERT INTO "webhook_events" VALUES(2,'pay','dead','payment.paid','r2','2024-06-01','2026-01-01 00:00:00.000000','2027-01-04 16:45:03.829103',1799081103829559258,'ecf2306076b1908a8ef1296818086a2e84a521e62f7ec4de102dd760737422f9',NULL,NULL,'1','2027-01-04 16:45:03.000000','fresh','dead',NULL,'RuntimeError: out of order',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "webhook_events" VALUES(3,'pay','forward-dead','payment.paid','r3','2024-06-01','2026-01-01 00:00:00.000000','2027-01-04 16:45:03.841120',1799081103841517984,'d966b73736b271b42198eab0d73fc6b9afe1327fb49c65df7fdfd55c895bd14a',NULL,NULL,'1','2027-01-04 16:45:03.000000','fresh','processed',NULL,NULL,'2027-01-04 16:45:03.895734','each once out',NULL,'payment','','paid',NULL,'2026-01-01 00:00:00.000000',NULL,'applied',NULL,NULL);
INSERT INTO "webhook_events" VALUES(4,'pay','quarantined','payment.paid','r4','2099-01-01','2026-01-01 00:00:00.000000','2027-01-04 16:45:03.849578',1799081103849930031,'25b4c9d03e3c3e7332551bf4f94b6e7c1031b0d052e880e1629846bb0be2d5a4',NULL,NULL,'1','2027-01-04 16:45:03.000000','fresh','quarantined','unknown_version','spec_version ''2099-01-01'' is not among the source''s spec_versions',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "webhook_events" VALUES(5,'pay','chain-1','payment.created','r5','2024-06-01','2026-01-01 00:00:01.000000','2027-01-04 16:45:11.145260',1799081111147055664,'af256ffd45b592018a87a6f64e3a1f99533eff423c8de2f1da7806da01207583',NULL,NULL,'1','2027-01-04 16:45:11.000000','fresh','processed',NULL,NULL,'2027-01-04 16:45:11.318424','each out',NULL,'payment','','created',NULL,'2026-01-01 00:00:01.000000',NULL,'applied',NULL,NULL);
INSERT INTO "webhook_events" VALUES(6,'pay','chain-2','payment.pending','r5','2024-06-01','2026-01-01 00:00:02.000000','2027-01-04 16:45:11.324327',1799081111325131737,'1a2818bae4e1b45a76d04b02a676bcd14835a37a9663240c77b6b615f3910bf7',NULL,NULL,'1','2027-01-04 16:45:11.000000','fresh','processed',NULL,NULL,'2027-01-04 16:45:11.533487','each out',NULL,'payment','','pending',NULL,'2026-01-01 00:00:02.000000',NULL,'applied','created','tier');
INSERT INTO "webhook_events" VALUES(7,'pay','chain-3','payment.paid','r5','2024-06-01','2026-01-01 00:00:03.000000','2027-01-04 16:45:11.554222',1799081111554907345,'fc8331ad118d6800bb3db7a5eb2187eb412fa2185791419b39e1606d1c911538',NULL,NULL,'1','2027-01-04 16:45:11.000000','fresh','processed',NULL,NULL,'2027-01-04 16:45:11.592695','each once out',NULL,'payment','','paid',NULL,'2026-01-01 00:00:03.000000',NULL,'applied','pending','tier');
INSERT INTO "webhook_events" VALUES(8,'pay','failed','payment.paid','r6','2024-06-01','2026-01-01 00:00:00.000000','2027-01-04 16:45:11.622026',1799081111622681109,'0546c281daebc1ecfd323cae1ac39334107fee62f9330f7e7fc1fac131da8ac7',NULL,NULL,'1','2027-01-04 16:45:11.000000','fresh','failed',NULL,'RuntimeError: out of order',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "webhook_events" VALUES(9,'pay','solo','payment.paid','r7','2024-06-01','2026-01-01 00:00:00.000000','2027-01-04 16:45:11.688939',1799081111689609226,'729ccb10bd711ff565c88395f14f96966db04882f6d1319084540091f54475d1',NULL,NULL,'1','2027-01-04 16:45:11.000000','fresh','failed',NULL,'TimeoutError: each ran past its time limit of 1 s',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "webhook_events" VALUES(10,'pay','claimed','payment.paid','r8','2024-06-01','2026-01-01 00:00:00.000000','2027-01-04 16:45:19.870374',1799081119876939356,'50e583389aa5b84decf0de3d6b8c3f04d68718d693296892fd1b69676f07293a',NULL,NULL,'1','2027-01-04 16:45:19.000000','fresh','received',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "webhook_events" VALUES(11,'pay','received','payment.settled','r1','2024-06-01','2026-01-01 00:00:01.000000','2027-01-04 16:45:19.952064',1799081119952761512,'ae4473cd557025e2a7ee0e253def3f2a0393c5a52b7549740afbdc26860e6f92',NULL,NULL,'1','2027-01-04 16:45:19.000000','fresh','received',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "webhook_events" VALUES(12,'pay','chain-4','payment.settled','r5','2024-06-01','2026-01-01 00:00:04.000000','2027-01-04 16:45:19.955153',1799081119955558073,'e2e19ba428b0cf5f499b5995da860207ea296b4df14e218b90bb16efb65cfb3d',NULL,NULL,'1','2027-01-04 16:45:19.000000','fresh','received',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE webhook_fingerprints (
	fingerprint TEXT NOT NULL, 
	source TEXT NOT NULL, 
	event_id TEXT NOT NULL, 
	signed_at DATETIME, 
	PRIMARY KEY (fingerprint, source)
);
CREATE TABLE webhook_firsts (
	resource_id TEXT NOT NULL, 
	source TEXT NOT NULL, 
	lifecycle TEXT NOT NULL, 
	handler TEXT NOT NULL, 
	event_id TEXT NOT NULL, 
	PRIMARY KEY (resource_id, source, lifecycle, handler)
);
INSERT INTO "webhook_firsts" VALUES('r1','pay','payment','once','done');
INSERT INTO "webhook_firsts" VALUES('r3','pay','payment','once','forward-dead');
INSERT INTO "webhook_firsts" VALUES('r5','pay','payment','once','chain-3');
CREATE TABLE webhook_forward_attempts (
	event BIGINT NOT NULL, 
	destination TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	result TEXT NOT NULL, 
	status_code INTEGER, 
	reply TEXT, 
	error TEXT, 
	duration_ms DOUBLE NOT NULL
);
INSERT INTO "webhook_forward_attempts" VALUES(1,'out','2027-01-04 16:45:04.175622','delivered',200,'',NULL,5.799);
INSERT INTO "webhook_forward_attempts" VALUES(3,'out','2027-01-04 16:45:04.175622','dead',500,'','HTTP 500',2.311);
INSERT INTO "webhook_forward_attempts" VALUES(5,'out','2027-01-04 16:45:11.544695','failed',500,'','HTTP 500',4.886);
CREATE TABLE webhook_forwards (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	event BIGINT NOT NULL, 
	destination TEXT NOT NULL, 
	chain TEXT NOT NULL, 
	outcome TEXT, 
	previous_state TEXT, 
	state TEXT, 
	superseded BOOLEAN NOT NULL, 
	status TEXT NOT NULL, 
	last_error TEXT, 
	queued_at DATETIME NOT NULL, 
	finished_at DATETIME
);
INSERT INTO "webhook_forwards" VALUES(1,1,'out','r1','applied',NULL,'paid',0,'delivered',NULL,'2027-01-04 16:45:03.871123','2027-01-04 16:45:04.176419');
INSERT INTO "webhook_forwards" VALUES(2,3,'out','r3','applied',NULL,'paid',0,'dead','HTTP 500','2027-01-04 16:45:03.895290','2027-01-04 16:45:04.176419');
INSERT INTO "webhook_forwards" VALUES(3,5,'out','r5','applied',NULL,'created',0,'failed','HTTP 500','2027-01-04 16:45:11.315319',NULL);
INSERT INTO "webhook_forwards" VALUES(4,6,'out','r5','applied','created','pending',0,'waiting',NULL,'2027-01-04 16:45:11.532872',NULL);
INSERT INTO "webhook_forwards" VALUES(5,7,'out','r5','applied','pending','paid',0,'waiting',NULL,'2027-01-04 16:45:11.591978',NULL);
CREATE TABLE webhook_heartbeats (
	role TEXT NOT NULL, 
	process TEXT NOT NULL, 
	seen_at DATETIME NOT NULL, 
	PRIMARY KEY (role, process)
);
INSERT INTO "webhook_heartbeats" VALUES('web','host:12621','2027-01-04 16:45:03.793347');
INSERT INTO "webhook_heartbeats" VALUES('web','host:12776','2027-01-04 16:45:16.144057');
INSERT INTO "webhook_heartbeats" VALUES('web','host:13091','2027-01-04 16:45:19.844471');
INSERT INTO "webhook_heartbeats" VALUES('worker','host:13087','2027-01-04 16:45:19.875261');
INSERT INTO "webhook_heartbeats" VALUES('relay','host:13087','2027-01-04 16:45:19.902778');
CREATE TABLE webhook_holdovers (
	stage TEXT NOT NULL, 
	delivery_id BIGINT NOT NULL, 
	since DATETIME NOT NULL, 
	PRIMARY KEY (stage, delivery_id)
);
CREATE TABLE webhook_outbox (
	event BIGINT NOT NULL, 
	destination TEXT DEFAULT '' NOT NULL, 
	lane TEXT DEFAULT 'batch' NOT NULL, 
	channel TEXT NOT NULL, 
	queued_at DATETIME NOT NULL, 
	due_at DATETIME NOT NULL, 
	published BOOLEAN DEFAULT 0 NOT NULL, 
	claim BIGINT, 
	failures INTEGER DEFAULT 0 NOT NULL, 
	crashes INTEGER DEFAULT 0 NOT NULL, 
	replay BOOLEAN DEFAULT 0 NOT NULL, 
	force BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (event, destination)
);
INSERT INTO "webhook_outbox" VALUES(5,'out','forward','forward:out','2027-01-04 16:45:11.315319','2027-01-04 17:44:54.050592',0,NULL,1,0,0,0);
INSERT INTO "webhook_outbox" VALUES(8,'','batch','pay','2027-01-04 16:45:11.623013','2027-01-04 17:45:00.542821',0,NULL,1,0,0,0);
INSERT INTO "webhook_outbox" VALUES(9,'','solo','pay','2027-01-04 16:45:11.689944','2027-01-04 17:34:54.594071',0,NULL,1,0,0,0);
INSERT INTO "webhook_outbox" VALUES(10,'','batch','pay','2027-01-04 16:45:19.884546','2027-01-04 16:45:21.422372',0,6960473465351739502,0,0,0,0);
INSERT INTO "webhook_outbox" VALUES(11,'','batch','pay','2027-01-04 16:45:19.953158','2027-01-04 16:45:29.960687',1,NULL,0,0,0,0);
INSERT INTO "webhook_outbox" VALUES(12,'','batch','pay','2027-01-04 16:45:19.955813','2027-01-04 16:45:29.960687',1,NULL,0,0,0,0);
CREATE TABLE webhook_pauses (
	channel TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	operator TEXT NOT NULL, 
	PRIMARY KEY (channel)
);
CREATE TABLE webhook_resources (
	resource_id TEXT NOT NULL, 
	source TEXT NOT NULL, 
	lifecycle TEXT NOT NULL, 
	resource_attempt TEXT NOT NULL, 
	state TEXT NOT NULL, 
	sequence BIGINT, 
	ranked_at DATETIME, 
	event_id TEXT NOT NULL, 
	edition BIGINT NOT NULL, 
	updated_at DATETIME NOT NULL, 
	PRIMARY KEY (resource_id, source, lifecycle, resource_attempt)
);
INSERT INTO "webhook_resources" VALUES('r1','pay','payment','','paid',NULL,'2026-01-01 00:00:00.000000','done',503766283,'2027-01-04 16:45:03.869946');
INSERT INTO "webhook_resources" VALUES('r3','pay','payment','','paid',NULL,'2026-01-01 00:00:00.000000','forward-dead',503766283,'2027-01-04 16:45:03.895090');
INSERT INTO "webhook_resources" VALUES('r5','pay','payment','','paid',NULL,'2026-01-01 00:00:03.000000','chain-3',503766283,'2027-01-04 16:45:11.589063');
CREATE TABLE webhook_sweeps (
	stage TEXT NOT NULL, 
	reached BIGINT NOT NULL, 
	PRIMARY KEY (stage)
);
CREATE INDEX webhook_actions_event ON webhook_actions (event);
CREATE INDEX webhook_attempts_event ON webhook_attempts (event);
CREATE UNIQUE INDEX webhook_events_identity ON webhook_events (event_id, source);
CREATE INDEX webhook_events_delivery ON webhook_events (delivery_id);
CREATE INDEX webhook_events_resource ON webhook_events (resource_id);
CREATE INDEX webhook_events_status ON webhook_events (status, id);
CREATE INDEX webhook_fingerprints_age ON webhook_fingerprints (signed_at) WHERE signed_at IS NOT NULL;
CREATE INDEX webhook_outbox_due ON webhook_outbox (lane, channel, due_at, event);
CREATE INDEX webhook_resources_attempt ON webhook_resources (resource_attempt) WHERE resource_attempt <> '';
CREATE UNIQUE INDEX webhook_forwards_identity ON webhook_forwards (event, destination);
CREATE INDEX webhook_forwards_chain ON webhook_forwards (chain, destination, id) WHERE finished_at IS NULL;
CREATE INDEX webhook_forwards_dead ON webhook_forwards (chain, destination, status) WHERE status = 'dead';
CREATE INDEX webhook_forwards_status ON webhook_forwards (status, destination, id);
CREATE INDEX webhook_forward_attempts_event ON webhook_forward_attempts (event);
CREATE INDEX webhook_holdovers_age ON webhook_holdovers (stage, since, delivery_id);
CREATE VIEW webhook_inbox AS
SELECT e.id, e.source, e.event_id, e.spec_version, e.event_type, e.resource_id,
       e.occurred_at, e.received_at, e.processed_at, e.status, e.reason, e.last_error,
       e.lifecycle, e.state, e.outcome, e.position, d.body AS raw_payload, e.body_sha256,
       e.key_id, CAST('valid' AS TEXT) AS signature, e.freshness, e.signed_at
FROM webhook_events e LEFT JOIN webhook_deliveries d ON d.id = e.delivery_id;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('webhook_events',12);
INSERT INTO "sqlite_sequence" VALUES('webhook_forwards',5);
COMMIT;
