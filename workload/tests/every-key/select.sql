SELECT id, name FROM items WHERE id > :after AND :stale_before > toDateTime(0) ORDER BY id LIMIT :limit
