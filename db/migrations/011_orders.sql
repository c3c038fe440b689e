-- The stock server's shop. A shop that keeps its own orders leaves these empty.

-- +goose Up

CREATE TABLE duetime.product (
    sku         text COLLATE "C" PRIMARY KEY,
    stock       bigint NOT NULL CHECK (stock >= 0),
    price_cents bigint NOT NULL CHECK (price_cents >= 0)
);

-- Items and events are only ever read with their order, so they are in its
-- row, and a step writes one row. The free space lets it do so within the page.
CREATE TABLE duetime.orders (
    id         text COLLATE "C" PRIMARY KEY,
    number     bigint GENERATED ALWAYS AS IDENTITY UNIQUE, -- the order of lists
    state      text NOT NULL,
    items      jsonb NOT NULL, -- [{"sku", "quantity", "price_cents"}]
    events     jsonb NOT NULL, -- [{"state", "at", "by"}]
    pay_by     timestamptz NOT NULL,
    confirm_by timestamptz,
    notify_url text NOT NULL
) WITH (fillfactor = 70);
