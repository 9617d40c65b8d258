-- The rows are written here so that the example needs no database to begin with.
-- With a table of your own, keep only the last statement.
WITH salaries (id, salary, year) AS (VALUES
    (1, 100000, 2022),
    (2, 0, 2022),
    (3, 50197, 2022),
    (4, 64250.5, 2023),
    (5, 175000, 2024),
    (6, 1234567, 2025),
    (7, 80000, 1999) -- The tax API lacks this year, so its result is a 422.
)
SELECT id, salary, year FROM salaries WHERE id > :after ORDER BY id LIMIT :limit;
