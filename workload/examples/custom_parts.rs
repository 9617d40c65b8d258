//! A source, a request builder, a response mapper and a sink of one's own.
//!
//! With the stack running: `cargo run -p workload --example custom_parts [http://localhost:8080]`

use workload::{
    Column, Kind, Request, Response, Row, Value,
    run::{Options, Page, Runner, Sink, Source, StoreError, TaskResult},
};

/// 25,000, 50,000 and so on up to 250,000.
struct Salaries;

impl Source for Salaries {
    async fn columns(&mut self) -> Result<Vec<Column>, StoreError> {
        Ok(vec![Column::new("salary", Kind::Integer)])
    }

    async fn page(&mut self, page: Page<'_>) -> Result<Vec<Row>, StoreError> {
        let after = if let Some(Value::Integer(after)) = page.after { *after } else { 0 };
        let salaries = (after + 25_000..=250_000).step_by(25_000).take(page.limit);
        Ok(salaries.map(|salary| vec![salary.into()].into()).collect())
    }
}

fn ask_for_tax(row: &Row) -> Result<Request, String> {
    Ok(Request::get(format!("/income-salary?year=2022&salary={}", row.values[0].text())))
}

fn keep_the_tax(_: &Row, response: Response) -> Result<String, String> {
    let answer: serde_json::Value =
        serde_json::from_slice(&response.body).map_err(|why| why.to_string())?;
    answer.get("tax").map(ToString::to_string).ok_or_else(|| format!("no tax in {answer}"))
}

struct Print;

impl Sink for Print {
    async fn save(&self, results: &[TaskResult]) -> Result<(), StoreError> {
        for TaskResult { row, body, error, .. } in results {
            let outcome = body.as_deref().or(error.as_deref()).unwrap_or_default();
            println!("{:>7} pays {outcome}", row.values[0].text());
        }
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let api = std::env::args().nth(1).unwrap_or("http://localhost:8080".into()).parse()?;
    let options = Options { key_column: "salary".into(), workers: 4, ..Options::default() };
    let runner =
        Runner::new(Salaries, api, ask_for_tax, Print).mapper(keep_the_tax).options(options);
    println!("{}", runner.run().await?);
    Ok(())
}
