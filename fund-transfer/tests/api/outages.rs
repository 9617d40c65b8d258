//! A database that is down, stuck or full gives 503, and is used again with no restart.

use std::process::Command;

use testkit::{PgBouncer, at_once, free_port, wait_for, wait_until};

use crate::bank::{Bank, Replica, program};

#[test]
#[ignore = "needs postgresql"]
fn postgres_may_be_down_at_the_start_and_later() {
    let mut bank = Bank::on_postgres();
    bank.postgres.as_mut().unwrap().kill();
    let service = bank.spawn(&mut Command::new(program()), free_port());
    assert!(!service.http.is_ready(), "nothing yet shows that its settings are right");
    for id in ["D1", "D2"] {
        bank.postgres.as_mut().unwrap().kill();
        service.cash("deposit", id, "usd-1", 1).assert_problem(503, "same transactionId");
        assert_eq!(service.http.is_ready(), id == "D2", "an outage leaves readiness as it was");
        service.get("getBalance/usd-1").assert_problem(503, "database");
        assert_eq!(
            service.http.get("/actuator/health").json()["components"]["db"]["status"],
            "DOWN"
        );
        bank.postgres.as_mut().unwrap().restart();
        service.cash("deposit", id, "usd-1", 1).ok();
        wait_until("it is ready", || service.http.is_ready());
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
    assert_health(&service, "DOWN");
    bank.sql("DROP TRIGGER no_room ON entries").unwrap();
    service.cash("deposit", "D", "usd-1", 1).ok();
    assert_health(&service, "UP");
}

#[track_caller]
fn assert_health(service: &Replica, status: &str) {
    let health = service.http.get("/actuator/health");
    assert_eq!(health.status, if status == "UP" { 200 } else { 503 }, "{health:?}");
    assert_eq!(health.json()["components"]["db"]["status"], status);
}

#[test]
#[ignore = "needs postgresql"]
fn a_read_only_postgres_shows_in_health_before_any_write_fails() {
    let bank = Bank::on_postgres();
    let service = bank.start();
    service.fund("usd-1", 5);
    let set_read_only = |value: &str| {
        let server = bank.postgres.as_ref().unwrap();
        server.query(&format!("ALTER SYSTEM SET default_transaction_read_only = {value}"));
        server.query("SELECT pg_reload_conf()");
    };
    set_read_only("on");
    wait_until("health says so", || {
        service.http.get("/actuator/health").text().contains("does not accept writes")
    });
    assert_health(&service, "DOWN");
    assert_eq!(service.balance("usd-1"), 5);
    wait_until("the log says why", || service.process.output().contains("read-only transaction"));
    set_read_only("off");
    wait_until("it is up", || service.http.get("/actuator/health").status == 200);
}

#[test]
#[ignore = "needs postgresql"]
fn a_wrong_password_is_never_ready_and_a_role_with_few_rights_serves() {
    let mut bank = Bank::on_postgres();
    assert!(bank.run(&["migrate"]).status.success());
    let server = bank.postgres.as_mut().unwrap();
    server.create_role("app", "secret");
    server.query("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app");
    server.kill();
    bank.url = bank.url.replace("postgres@", "app:guess@");
    let mut service = bank.spawn(&mut Command::new(program()), free_port());
    bank.postgres.as_mut().unwrap().restart();
    service
        .process
        .wait_until("it says why", |it| it.output().contains("password authentication failed"));
    assert!(!service.http.is_ready());
    assert!(
        String::from_utf8_lossy(&bank.run(&[]).stderr).contains("password authentication failed")
    );

    bank.postgres.as_ref().unwrap().query("ALTER ROLE app PASSWORD 'guess'");
    wait_until("it is ready", || service.http.is_ready());
    service.fund("usd-1", 5);
    service.hold("H", "usd-1", "usd-2", 5).ok();
    service.capture("C", "H", 4).ok();
    bank.assert_audit_passes();

    bank.postgres.as_ref().unwrap().query("ALTER ROLE app PASSWORD 'changed'");
    bank.postgres.as_mut().unwrap().restart();
    wait_until("it is no longer ready", || !service.http.is_ready());
}

#[test]
#[ignore = "needs postgresql and pgbouncer"]
fn it_serves_through_stock_pgbouncer() {
    let mut bank = Bank::on_postgres();
    let pool = PgBouncer::before(bank.postgres.as_ref().unwrap());
    bank.url = pool.url("secret");
    let service = bank.start();
    service.fund("usd-1", 20);
    (0..20).for_each(|id| drop(service.transfer(&id.to_string(), "usd-1", "usd-2", 1).ok()));
    assert_eq!(service.balance("usd-2"), 20);
    bank.assert_audit_passes();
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
    assert_health(&service, "DOWN");

    let pid = service.process.pid().to_string();
    assert!(
        Command::new("prlimit")
            .args(["--fsize=unlimited", "--pid", &pid])
            .status()
            .unwrap()
            .success()
    );
    deposit(number).ok();
    assert_health(&service, "UP");
    assert_eq!(service.balance("usd-1"), number);
    bank.assert_audit_passes();
}
