//! The rules that tie postings to their parents, and to the tables that index them.

use sql::{Connection, Error};

use super::Audit;

/// Each query gives the ids of the postings that break a rule, which the text beside it names.
const RULES: [(&str, &str); 8] = [
    (
        "SELECT p.id FROM postings c JOIN postings p ON p.seq = c.parent \
         WHERE c.parent IS NOT NULL AND p.kind = 'hold' GROUP BY p.seq, p.id HAVING count(*) > 1",
        "the hold has ended more than once",
    ),
    (
        "SELECT c.id FROM postings c LEFT JOIN postings p ON p.seq = c.parent \
         WHERE c.seq > 0 AND c.kind IN ('capture', 'void', 'expiry') AND (p.seq IS NULL OR NOT ( \
           p.kind = 'hold' AND p.seq > 0 AND c.payer = p.payer AND c.payee = p.payee \
           AND c.rate = p.rate AND c.source_amount + c.remaining = p.source_amount \
           AND c.target_amount <= p.target_amount \
           AND (c.kind = 'expiry') = (c.created_at >= p.expires_at)))",
        "it does not fit the accounts, the rate, the amount or the time of its hold",
    ),
    (
        "SELECT c.id FROM postings c LEFT JOIN postings p ON p.seq = c.parent \
         WHERE c.seq > 0 AND c.kind = 'refund' AND (p.seq IS NULL OR NOT ( \
           p.kind IN ('transfer', 'capture') AND p.seq > 0 AND c.payer = p.payee \
           AND c.payee = p.payer AND c.rate = p.rate))",
        "the refund does not fit the accounts or the rate of its payment",
    ),
    (
        "SELECT p.id FROM postings c JOIN postings p ON p.seq = c.parent \
         WHERE c.parent IS NOT NULL AND c.kind = 'refund' \
         GROUP BY p.seq, p.id, p.source_amount, p.target_amount \
         HAVING sum(c.target_amount) + min(c.remaining) <> p.source_amount \
           OR sum(c.source_amount) > p.target_amount",
        "its refunds add up to more than it, or not to what they record",
    ),
    (
        "SELECT p.id FROM postings p WHERE p.kind = 'hold' AND p.seq > 0 \
         AND NOT EXISTS (SELECT 1 FROM postings c WHERE c.parent = p.seq) \
         AND NOT EXISTS (SELECT 1 FROM holds h WHERE h.seq = p.seq AND h.account = p.payer \
           AND h.amount = p.source_amount AND h.expires_at = p.expires_at)",
        "the hold is open, but the table of open holds does not have it as it was made",
    ),
    (
        "SELECT coalesce(p.id, CAST(h.seq AS TEXT)) FROM holds h \
         LEFT JOIN postings p ON p.seq = h.seq \
         WHERE p.seq IS NULL OR p.kind <> 'hold' \
           OR EXISTS (SELECT 1 FROM postings c WHERE c.parent = h.seq)",
        "it is in the table of open holds, but is not one",
    ),
    (
        "SELECT p.id FROM holds h JOIN postings p ON p.seq = h.seq \
         WHERE h.expires_at < (SELECT next_expiry FROM ledger_head)",
        "the hold expires before the time at which the ledger next looks for one",
    ),
    (
        "SELECT p.id FROM postings p WHERE p.seq > 0 AND p.legacy = 0 AND NOT EXISTS ( \
           SELECT 1 FROM posting_times t WHERE t.created_at = p.created_at AND t.first_seq <= p.seq)",
        "the index by time does not have it, so statements would misplace it",
    ),
];

pub(super) async fn check(db: &mut Connection, audit: &mut Audit) -> Result<(), Error> {
    for (query, fault) in RULES {
        let report = |row: &sql::Row| {
            row.get::<&str>(0).map(|id| audit.report(format!("posting {id}: {fault}")))
        };
        db.for_each(query, &[], report).await?;
    }
    Ok(())
}
