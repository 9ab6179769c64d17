-- Two tenants' rows in the same tables. It loads into SQLite, PostgreSQL and MySQL alike.
CREATE TABLE customers (
    org varchar(40) NOT NULL,
    id integer NOT NULL,
    name varchar(200) NOT NULL,
    PRIMARY KEY (org, id)
);
CREATE TABLE orders (
    org varchar(40) NOT NULL,
    id integer NOT NULL,
    customer integer NOT NULL,
    item varchar(200) NOT NULL,
    cents integer NOT NULL,
    status varchar(20) NOT NULL DEFAULT 'open',
    PRIMARY KEY (org, id),
    FOREIGN KEY (org, customer) REFERENCES customers (org, id)
);
INSERT INTO customers VALUES ('acme', 1, 'Corner Cafe'), ('globex', 1, 'Harbour Hotel'), ('globex', 2, 'Hill Farm');
INSERT INTO orders VALUES
    ('acme', 1, 1, 'Tea', 1250, 'open'),
    ('acme', 2, 1, 'Cups', 4800, 'shipped'),
    ('globex', 1, 1, 'Towels', 9900, 'open'),
    ('globex', 3, 2, 'Fencing', 31000, 'open');
