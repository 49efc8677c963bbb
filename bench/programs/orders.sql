CREATE OR REPLACE DATABASE shop;
USE shop;
CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(40), weight INT, KEY (name)) ENGINE = InnoDB;
INSERT INTO item SELECT seq, concat('item-', hex(seq * 2654435761 % 5021)), seq * 7919 % 1000 FROM seq_1_to_30000;
CREATE TABLE total ENGINE = InnoDB SELECT a.name, count(*) AS pairs, group_concat(DISTINCT b.weight) AS weights FROM item a JOIN item b USING (name) WHERE a.weight < 200 GROUP BY a.name;
DELIMITER //
BEGIN NOT ATOMIC
    START TRANSACTION;
    FOR n IN 1..4000 DO
        EXECUTE IMMEDIATE concat('UPDATE item SET weight = weight + 1 WHERE id = ', n * 7);
    END FOR;
    COMMIT;
END//
DELIMITER ;
DROP DATABASE shop;
