//! The writes that wrk sends. Ids are random, as the baseline's are, which is the worst case for
//! their index.

use super::bank::{BASE, OWNER};

const BATCH: u64 = 1000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Load {
    Transfers,
    OnePayer,
    Conversions,
    Batches,
    /// Each hold is captured once its response has come, by the operator.
    Holds,
    /// The same from a client that is not an administrator, whose captures must search.
    OwnersHolds,
}

impl Load {
    pub(super) fn postings_per_request(self) -> u64 {
        if self == Self::Batches { BATCH } else { 1 }
    }

    pub(super) fn script(self) -> String {
        let accounts = match self {
            Self::OnePayer => "payer = 0; payee = math.random(49)",
            Self::Conversions => "payer = math.random(0, 24); payee = math.random(50, 74)",
            _ => "payer = math.random(0, 49); payee = (payer + math.random(49)) % 50",
        };
        let client = if self == Self::OwnersHolds { format!("'{OWNER}'") } else { "nil".into() };
        let requests = match self {
            Self::Batches => format!(
                r#"request = function()
                  local all = {{}}
                  for place = 1, {BATCH} do all[place] = transfer() end
                  return post("batch", '{{"atomic":false,"transfers":[' .. table.concat(all, ",") .. "]}}")
                end"#
            ),
            Self::Holds | Self::OwnersHolds => r#"local open = {}
                response = function(status, headers, body)
                  open[#open + 1] = body:match('^{"transactionId":"(%x+)","type":"hold"')
                end
                request = function()
                  local hold = table.remove(open)
                  if not hold then return post("hold", transfer()) end
                  return post("capture", '{"transactionId":"' .. id() .. '","holdId":"' .. hold .. '"}')
                end"#
                .into(),
            _ => r#"request = function() return post("newFundTransferRequest", transfer()) end"#.into(),
        };
        format!(
            r#"math.randomseed({seed})
            local function bits() return math.random(0, 0x7fffffff) end
            local function id() return string.format("%08x%08x%08x%08x", bits(), bits(), bits(), bits()) end
            local headers = {{["content-type"] = "application/json", ["x-authenticated-as"] = {client}}}
            local function post(action, body) return wrk.format("POST", "{BASE}/" .. action, headers, body) end
            local function transfer()
              local payer, payee; {accounts}
              return string.format(
                '{{"transactionId":"%s","accountFrom":"%d","accountTo":"%d","amount":1.50}}', id(), payer, payee)
            end
            {requests}"#,
            seed = fastrand::u64(..1 << 52),
        )
    }
}
