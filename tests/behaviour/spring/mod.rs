//! What Spring Retry really does, row by row. Each difference is named where it is expected.

mod backoff;
mod classify;
mod listeners;
mod policies;
mod recover;
mod thrown;

use std::{collections::BTreeMap, time::Duration};

type Row = BTreeMap<&'static str, &'static str>;

fn rows(table: &'static str) -> Vec<Row> {
    let mut lines = table.lines().filter(|line| !line.starts_with('#')).map(|line| line.split('\t'));
    let columns: Vec<_> = lines.next().unwrap().collect();
    let rows: Vec<Row> = lines.map(|cells| columns.iter().copied().zip(cells).collect()).collect();
    assert!(!rows.is_empty());
    rows
}

fn times(cell: &str) -> Vec<Duration> {
    cell.split(',').filter(|time| *time != "-").map(|time| Duration::from_millis(time.parse().unwrap())).collect()
}
