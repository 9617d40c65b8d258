//! A database that is down, stuck or full gives 503, and is used again with no restart.

use std::process::Command;

use testkit::{at_once, free_port, wait_for, wait_until};

use crate::bank::{Bank, program};

#[test]
#[ignore = "needs postgresql"]
fn postgres_may_be_down_at_the_start_and_later() {
    let mut bank = Bank::on_postgres();
    bank.postgres.as_mut().unwrap().kill();
    let service = bank.start();
    for id in ["D1", "D2"] {
        bank.postgres.as_mut().unwrap().kill();
        service.cash("deposit", id, "usd-1", 1).assert_problem(503, "same transactionId");
        service.get("getBalance/usd-1").assert_problem(503, "database");
        assert_eq!(
            service.http.get("/actuator/health").json()["components"]["db"]["status"],
            "DOWN"
        );
        bank.postgres.as_mut().unwrap().restart();
        service.cash("deposit", id, "usd-1", 1).ok();
    }
    assert_eq!(service.balance("usd-1"), 2);
}

#[test]
#[ignore = "needs postgresql"]
fn a_full_queue_refuses_at_once_while_postgres_hangs() {
    let bank = Bank::on_postgres();
    let service = bank.start_with(&[("WRITE_QUEUE", "2")]);
    service.fund("usd-1", 1);
    let deposit = |client: usize| service.cash("deposit", &format!("D{client}"), "usd-1", 1);
    bank.postgres.as_ref().unwrap().freeze();
    let replies = at_once(12, deposit);
    assert!(replies.iter().all(|r| r.status > 500 && r.text().contains("same transactionId")));
    let shed = replies.iter().filter(|reply| reply.text().contains("too many writes"));
    assert!(shed.count() >= 8, "{replies:?}");
    bank.postgres.as_ref().unwrap().thaw();
    (0..12).for_each(|client| wait_until("it is posted", || deposit(client).status == 200));
    assert_eq!(service.balance("usd-1"), 13);
}

#[test]
#[ignore = "needs postgresql"]
fn postgres_out_of_space_is_503_until_there_is_room() {
    let bank = Bank::on_postgres();
    let service = bank.start();
    bank.sql(
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
         CREATE TRIGGER no_room BEFORE INSERT ON entries EXECUTE FUNCTION no_room()",
    )
    .unwrap();
    service.cash("deposit", "D", "usd-1", 1).assert_problem(503, "same transactionId");
    bank.sql("DROP TRIGGER no_room ON entries").unwrap();
    service.cash("deposit", "D", "usd-1", 1).ok();
}

#[test]
#[cfg(target_os = "linux")]
fn sqlite_out_of_space_is_503_until_there_is_room() {
    let bank = Bank::on_sqlite();
    // A limit on file size makes writes fail as a full disk does, and can be lifted from outside.
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -S -f 512; exec \"$0\"", &program()]);
    let service = bank.launch(&mut limited, free_port());
    let deposit = |number: i64| service.cash("deposit", &format!("D{number}"), "usd-1", 1);
    let mut number = 0;
    let refusal = wait_for("the file is full", || {
        number += 1;
        Some(deposit(number)).filter(|reply| reply.status != 200)
    });
    refusal.assert_problem(503, "same transactionId");

    let pid = service.process.pid().to_string();
    assert!(
        Command::new("prlimit")
            .args(["--fsize=unlimited", "--pid", &pid])
            .status()
            .unwrap()
            .success()
    );
    deposit(number).ok();
    assert_eq!(service.balance("usd-1"), number);
    bank.assert_audit_passes();
}
