create table retry_records (
    key bytea primary key,
    record bytea not null,
    expires_at timestamptz not null
);
create index retry_records_expires_at on retry_records (expires_at);

create table retry_schema (version integer primary key);
insert into retry_schema values (1);
