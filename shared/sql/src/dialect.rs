/// What SQLite and PostgreSQL spell differently.
///
/// Many rows travel as one JSON parameter (see [`Argument::json`](crate::Argument::json)), so a
/// batch of any size is one round trip and one prepared statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// SQLite.
    Sqlite,
    /// PostgreSQL.
    Postgres,
}

impl Dialect {
    /// A `SELECT` of the rows in `parameter`, a JSON array of arrays, cast to `types`.
    pub fn select_rows(self, parameter: &str, types: &[impl AsRef<str>]) -> String {
        let columns = types.iter().enumerate().map(|(at, kind)| match self {
            Self::Sqlite => format!("value->>{at}"),
            Self::Postgres => format!("CAST(value->>{at} AS {})", kind.as_ref()),
        });
        let columns = columns.collect::<Vec<_>>().join(", ");
        match self {
            // Without a WHERE, SQLite reads a following ON CONFLICT as the ON of a join.
            Self::Sqlite => format!("SELECT {columns} FROM jsonb_each({parameter}) WHERE true"),
            Self::Postgres => {
                format!("SELECT {columns} FROM jsonb_array_elements({parameter}::jsonb)")
            }
        }
    }

    /// A query that gives the rows whose columns are the arguments at `places`, counted from 1.
    /// Its columns are named `column1`, `column2` and so on.
    ///
    /// PostgreSQL receives the columns as arrays. SQLite runs the whole statement once for each
    /// row, which costs it less than reading JSON.
    pub fn rows(self, places: std::ops::RangeInclusive<usize>) -> String {
        let parameters: Vec<_> = places.map(|place| format!("${place}")).collect();
        let names: Vec<_> = (1..=parameters.len()).map(|at| format!("column{at}")).collect();
        let (parameters, names) = (parameters.join(", "), names.join(", "));
        match self {
            Self::Sqlite => format!("VALUES ({parameters})"),
            Self::Postgres => format!("SELECT * FROM unnest({parameters}) AS given({names})"),
        }
    }

    /// Runs `query` for each row of its `columns` arguments, which are all columns of many rows.
    /// Unlike a join, this leaves the planner no choice but to look each row up.
    pub fn for_each_row(self, columns: usize, query: &str) -> String {
        match self {
            Self::Sqlite => query.into(),
            Self::Postgres => {
                let (rows, query) = (self.rows(1..=columns), query.replace('$', "wanted.column"));
                format!("SELECT found.* FROM ({rows}) wanted, LATERAL ({query} OFFSET 0) found")
            }
        }
    }

    /// What follows a column to look up each of the few values that `query` gives.
    pub fn is_in(self, query: &str) -> String {
        match self {
            Self::Sqlite => format!("IN ({query})"),
            // With IN, it might join the whole table instead.
            Self::Postgres => format!("= ANY (ARRAY({query}))"),
        }
    }

    /// What follows a text column to match it against `parameter`, a JSON array of strings.
    pub fn is_one_of(self, parameter: &str) -> String {
        self.is_in(&match self {
            Self::Sqlite => format!("SELECT value FROM json_each({parameter})"),
            Self::Postgres => format!("SELECT json_array_elements_text({parameter}::json)"),
        })
    }
}
