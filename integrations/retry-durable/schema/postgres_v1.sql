-- Without this, River's scheduler reads every job that is waiting.
create index if not exists retry_durable_waiting on river_job (scheduled_at) where state in ('retryable', 'scheduled');

create or replace function retry_durable_skip() returns trigger language plpgsql as $$ begin return null; end $$;

-- River ends any job that is running, whichever run asks. Each of our runs writes its number to `retry_ended` as it ends,
-- and this drops the write unless that run is the one that has the job. River's rescues pass.
create trigger retry_durable_fence before update on river_job for each row
when (old.kind = 'retry_durable' and case
    when old.state = 'running' then new.state <> 'running'
        and new.metadata -> 'river:rescue_count' is not distinct from old.metadata -> 'river:rescue_count'
        and (new.metadata ->> 'retry_ended')::bigint
            is distinct from old.attempt + coalesce((old.metadata ->> 'snoozes')::bigint, 0)
    else new.metadata -> 'retry_ended' is distinct from old.metadata -> 'retry_ended'
end)
execute function retry_durable_skip();
