//! The launcher's life: start everything, say where it is, wait for Ctrl-C, stop everything.

use std::sync::Arc;

use chassis::Env;
use futures_util::future::{join_all, try_join_all};
use tokio::sync::Mutex;

use crate::child::{Child, Status};
use crate::data_dir::DataDir;
use crate::error::Error;
use crate::plan::{self, ADMIN_PORT, CONTROL_PORT, GATEWAY_PORT, MEMBERS, Ports};
use crate::{control, demo, remote};

/// In the order of [`MEMBERS`].
pub(crate) struct Stack(pub(crate) [Mutex<Child>; MEMBERS.len()]);

pub(crate) async fn run(data_dir: DataDir, ports: Ports) -> Result<(), Error> {
    let others = [("the gateway's admin listener", ADMIN_PORT), ("the launcher", CONTROL_PORT)];
    for (name, port) in MEMBERS.iter().rev().map(|member| (member.name, member.port)).chain(others)
    {
        ports.require_free(name, port)?;
    }
    let child = |index| Mutex::new(Child::new(&MEMBERS[index], ports, data_dir.path.clone()));
    let stack = Arc::new(Stack(std::array::from_fn(child)));
    let signal = chassis::stop_signal();
    let serve = async {
        stack.start(ports).await?;
        let _control = control::start(stack.clone(), ports)?;
        announce(&stack.status().await, ports);
        std::future::pending().await
    };
    let outcome = tokio::select! {
        failure = serve => failure,
        () = signal => Ok(()),
    };
    stack.stop().await;
    outcome
}

impl Stack {
    async fn start(&self, ports: Ports) -> Result<(), Error> {
        let [services @ .., gateway] = &self.0;
        try_join_all(services.iter().map(async |child| child.lock().await.start().await)).await?;
        demo::open_accounts(&plan::wire(Env::from_process(), ports)).await?;
        gateway.lock().await.start().await
    }

    async fn stop(&self) {
        let [services @ .., gateway] = &self.0;
        gateway.lock().await.stop().await;
        join_all(services.iter().map(async |child| child.lock().await.stop().await)).await;
    }

    pub(crate) async fn status(&self) -> Vec<Status> {
        join_all(self.0.iter().rev().map(async |child| child.lock().await.status())).await
    }
}

fn announce(processes: &[Status], ports: Ports) {
    println!("\nBreakwater is up.\n");
    remote::print_table(processes);
    println!("\nStatus page:  http://localhost:{}", ports.of(ADMIN_PORT));
    println!(
        "Try:          curl 'localhost:{}/income-salary?salary=100000&year=2022'",
        ports.of(GATEWAY_PORT)
    );
    println!("Ctrl-C stops everything.");
}
