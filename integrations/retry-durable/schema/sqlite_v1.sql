-- Without this, River's scheduler reads every job that is waiting.
create index if not exists retry_durable_waiting on river_job (state, scheduled_at) where state IN ('retryable', 'scheduled');

-- River ends any job that is running, whichever run asks. Each of our runs writes its number to `retry_ended` as it ends,
-- and this drops the write unless that run is the one that has the job. River's rescues pass.
create trigger if not exists retry_durable_fence before update on river_job
when old.kind = 'retry_durable' and case
    when old.state = 'running' then new.state <> 'running'
        and new.metadata ->> '$."river:rescue_count"' is old.metadata ->> '$."river:rescue_count"'
        and new.metadata ->> 'retry_ended' is not old.attempt + coalesce(old.metadata ->> 'snoozes', 0)
    else new.metadata ->> 'retry_ended' is not old.metadata ->> 'retry_ended'
end
begin
    select raise(ignore);
end;
