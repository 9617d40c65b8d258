mod batch;
mod events;
mod metadata;
mod reads;
mod requests;
mod statement;
mod statement_csv;
mod time;
mod transaction;
mod writes;

use actix_web::web::{Data, ServiceConfig, resource, scope};
pub(crate) use time::Time;
use utoipa::OpenApi;

const BASE: &str = "/banking/fundTransfer";

#[derive(OpenApi)]
#[openapi(paths(
    writes::transfer,
    writes::deposit,
    writes::withdraw,
    writes::hold,
    writes::capture,
    writes::void,
    writes::refund,
    writes::freeze,
    writes::unfreeze,
    writes::close,
    batch::batch,
    reads::balance,
    reads::transaction,
    reads::all_transactions,
    reads::account_transactions,
    statement::statement,
    events::events,
))]
pub(crate) struct Api;

/// What the routes of all workers share.
#[derive(Default)]
pub(crate) struct Shared {
    pub stopping: Data<events::Stopping>,
    batches: Data<batch::Room>,
}

impl Shared {
    pub(crate) fn configure(&self, routes: &mut ServiceConfig) {
        routes.app_data(self.stopping.clone()).app_data(self.batches.clone()).service(
            scope(BASE)
                .service(resource("/newFundTransferRequest").post(writes::transfer))
                .service(resource("/deposit").post(writes::deposit))
                .service(resource("/withdraw").post(writes::withdraw))
                .service(resource("/hold").post(writes::hold))
                .service(resource("/capture").post(writes::capture))
                .service(resource("/void").post(writes::void))
                .service(resource("/refund").post(writes::refund))
                .service(resource("/batch").post(batch::batch))
                .service(resource("/freeze").post(writes::freeze))
                .service(resource("/unfreeze").post(writes::unfreeze))
                .service(resource("/close").post(writes::close))
                .service(resource("/getTransactions").get(reads::all_transactions))
                .service(resource("/getEvents").get(events::events))
                .service(resource("/getBalance/{accountNumber}").get(reads::balance))
                .service(
                    resource("/getTxnForAccount/{accountNumber}").get(reads::account_transactions),
                )
                .service(resource("/getTransaction/{transactionId}").get(reads::transaction))
                .service(resource("/getStatement/{accountNumber}").get(statement::statement)),
        );
    }
}
