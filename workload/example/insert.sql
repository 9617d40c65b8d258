-- The same as the generated statement. Leave columns out, or compute them, but keep task_id.
INSERT INTO taxes (id, salary, year, status, attempts, elapsed_ms, body, error, tag, ts, corr_ts, task_id)
VALUES (:id, :salary, :year, :status, :attempts, :elapsed_ms, :body, :error, :tag, :ts, :corr_ts, :task_id);
