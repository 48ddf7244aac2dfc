create table retry_records (
    key blob primary key not null,
    record blob not null,
    -- In milliseconds since 1970.
    expires_at integer not null
);
create index retry_records_expires_at on retry_records (expires_at);

create table retry_schema (version integer primary key);
insert into retry_schema values (1);
