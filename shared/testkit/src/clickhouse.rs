use std::path::Path;
use std::process::Command;

use crate::{Process, TempDir, free_port, postgres::succeed, tempdir};

/// A real `clickhouse-server` on its native protocol, whose user `default` has no password.
/// It compresses with ZSTD unless asked otherwise, as current releases do.
pub struct ClickHouse {
    process: Process,
    port: u16,
    folder: TempDir,
}

impl ClickHouse {
    pub fn start() -> Self {
        let (port, folder) = (free_port(), tempdir().expect("a folder"));
        let config = format!(
            "<yandex>
               <logger><level>warning</level><console>1</console></logger>
               <listen_host>127.0.0.1</listen_host><tcp_port>{port}</tcp_port>
               <path>./</path><mark_cache_size>268435456</mark_cache_size><timezone>UTC</timezone>
               <users_config>config.xml</users_config>
               <profiles><default>
                 <network_compression_method>zstd</network_compression_method>
               </default></profiles>
               <quotas><default/></quotas>
               <users><default>
                 <password/><networks><ip>127.0.0.1</ip></networks>
                 <profile>default</profile><quota>default</quota>
               </default></users>
             </yandex>"
        );
        std::fs::write(folder.path().join("config.xml"), config).expect("a config file");
        Self { process: launch(folder.path(), port), port, folder }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// What `clickhouse-client` prints for `sql`: a line a row, a tab between columns.
    pub fn query(&self, sql: &str) -> String {
        let options = ["--host", "127.0.0.1", "--port", &self.port.to_string(), "--query", sql];
        let output = succeed(Command::new("clickhouse-client").args(options));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the server if it runs, and starts it on the same data and port.
    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(self.folder.path(), self.port);
    }
}

fn launch(folder: &Path, port: u16) -> Process {
    // Debian puts the server in /usr/sbin, which is not on an ordinary user's PATH.
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default());
    let mut server = Command::new("clickhouse-server");
    server.arg("--config-file").arg(folder.join("config.xml")).current_dir(folder);
    // A current server would otherwise fork, and the child would outlive a kill.
    let mut process =
        Process::spawn(server.env("PATH", path).env("CLICKHOUSE_WATCHDOG_ENABLE", "0"));
    process.wait_for_port(port);
    process
}
