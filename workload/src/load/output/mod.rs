//! A report as text, as an HTML page and as JUnit test results.

mod html;
mod junit;
mod plot;
mod text;
