CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT, weight INTEGER);
WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 250000)
INSERT INTO item SELECT n, printf('item-%x', n * 2654435761 % 50021), n * 7919 % 1000 FROM counter;
CREATE INDEX by_name ON item (name);
SELECT count(*), max(length(list))
FROM (SELECT group_concat(upper(name) || ':' || weight) AS list FROM item GROUP BY name);
SELECT sum(json_extract(json_object('n', name, 'w', weight), '$.w')) FROM item;
