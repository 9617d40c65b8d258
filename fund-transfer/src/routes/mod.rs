mod reads;
mod transaction;
mod writes;

use actix_web::web::{ServiceConfig, resource, scope};
use utoipa::OpenApi;

const BASE: &str = "/banking/fundTransfer";

#[derive(OpenApi)]
#[openapi(paths(
    writes::transfer,
    writes::deposit,
    writes::withdraw,
    reads::balance,
    reads::transaction,
    reads::all_transactions,
    reads::account_transactions,
))]
pub(crate) struct Api;

pub(crate) fn configure(routes: &mut ServiceConfig) {
    routes.service(
        scope(BASE)
            .service(resource("/newFundTransferRequest").post(writes::transfer))
            .service(resource("/deposit").post(writes::deposit))
            .service(resource("/withdraw").post(writes::withdraw))
            .service(resource("/getTransactions").get(reads::all_transactions))
            .service(resource("/getBalance/{accountNumber}").get(reads::balance))
            .service(resource("/getTxnForAccount/{accountNumber}").get(reads::account_transactions))
            .service(resource("/getTransaction/{transactionId}").get(reads::transaction)),
    );
}
