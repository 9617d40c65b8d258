//! What every Breakwater process needs: settings, logs, metrics, health, errors and shutdown.
