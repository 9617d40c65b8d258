//! A whole statement as CSV, read from the database as the client takes it.

use std::{future::ready, ops::Range, sync::Arc};

use actix_web::{
    HttpResponse,
    http::{StatusCode, header::CONTENT_DISPOSITION},
    web::Bytes,
};
use banking::database_down;
use chassis::Problem;
use futures_util::{StreamExt, stream};
use money::Number;

use super::{Time, reads::major_units};
use crate::ledger::{
    model::Account,
    store::{Line, Reads},
};

/// A client that reads slowly holds this many lines in memory.
const LINES_AT_ONCE: i64 = 100;
const COLUMNS: [&str; 12] = [
    "createdAt",
    "type",
    "transactionId",
    "counterparty",
    "debit",
    "credit",
    "balance",
    "currency",
    "beneficiaryName",
    "modeOfTransfer",
    "madeBy",
    "metadata",
];

type Record = [String; COLUMNS.len()];

/// A failure part of the way through breaks the connection, and the closing row is then missing.
pub(super) fn respond(
    reads: Reads,
    account: Arc<Account>,
    span: Range<i64>,
    (opening, closing): (Number, Number),
) -> HttpResponse {
    let head = encode([COLUMNS.map(String::from), balance_record("opening", opening, &account)]);
    let tail = encode([balance_record("closing", closing, &account)]);
    let file =
        format!("attachment; filename=\"statement-{}.csv\"", account.number.replace(':', "-"));
    let lines = stream::try_unfold(span, move |span| {
        let (reads, account) = (reads.clone(), account.clone());
        async move {
            // SQLite reads on this thread, so a long statement must let other requests in.
            tokio::task::yield_now().await;
            let lines = reads.lines(&account.number, span.clone(), LINES_AT_ONCE).await;
            let lines = lines.map_err(database_down)?;
            let Some(last) = lines.last() else { return Ok(None) };
            let records = lines.iter().map(|line| record(line, &account));
            let chunk = encode(records.collect::<Result<Vec<_>, _>>()?)?;
            Ok::<_, Problem>(Some((chunk, last.posting.seq + 1..span.end)))
        }
    });
    // Without a byte order mark, Excel reads UTF-8 as the system's older encoding.
    let start = stream::iter([Ok(Bytes::from("\u{feff}")), head]);
    HttpResponse::Ok()
        .content_type("text/csv; charset=utf-8")
        .insert_header((CONTENT_DISPOSITION, file))
        .streaming(start.chain(lines).chain(stream::once(ready(tail))))
}

fn balance_record(kind: &str, balance: Number, account: &Account) -> Record {
    let mut record = Record::default();
    (record[1], record[6], record[7]) =
        (kind.into(), balance.to_string(), account.currency.to_string());
    record
}

fn record(Line { posting, amount, total }: &Line, account: &Account) -> Result<Record, Problem> {
    let money = |minor: i128| major_units(account.currency, minor).map(|number| number.to_string());
    let moved = money(amount.unsigned_abs().into())?;
    let (debit, credit) = if *amount < 0 { (moved, String::new()) } else { (String::new(), moved) };
    let counterparty = posting.payer.iter().chain(&posting.payee).find(|it| **it != account.number);
    let notes = &posting.notes;
    Ok([
        Time(posting.created_at).to_string(),
        <&str>::from(posting.kind).into(),
        as_text(Some(&posting.id)),
        as_text(counterparty.map(|it| &**it)),
        debit,
        credit,
        money(*total)?,
        account.currency.to_string(),
        as_text(notes.beneficiary.as_deref()),
        as_text(notes.mode.as_deref()),
        as_text(Some(&posting.client)),
        as_text(notes.metadata.as_deref()),
    ])
}

/// A client's text, with an apostrophe wherever a spreadsheet could take what follows for a
/// formula. In many countries a spreadsheet starts a new cell at a semicolon or a line break,
/// even inside our quotes.
fn as_text(text: Option<&str>) -> String {
    let is_formula = |part: &str| {
        part.trim_start_matches(|it: char| it.is_whitespace() || it == '"')
            .starts_with(['=', '+', '-', '@'])
    };
    let parts = text.unwrap_or_default().split_inclusive([';', '\t', '\r', '\n']);
    parts
        .flat_map(|part| {
            [if is_formula(part) || part.starts_with(['\t', '\r']) { "'" } else { "" }, part]
        })
        .collect()
}

fn encode(records: impl IntoIterator<Item = Record>) -> Result<Bytes, Problem> {
    let failed = |why: &dyn std::error::Error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, why);
    let mut writer =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    records
        .into_iter()
        .try_for_each(|record| writer.write_record(record))
        .map_err(|why| failed(&why))?;
    writer.into_inner().map(Bytes::from).map_err(|why| failed(&why))
}
