INSERT INTO results (id, name, status, attempts, elapsed_ms, body, error, tag, ts, corr_ts, task_id)
VALUES (:id, :name, :status, :attempts, :elapsed_ms, :body, :error, :tag, :ts, :corr_ts, :task_id)
