-- Each service owns its data.
create database accounts;
create database ledger;
