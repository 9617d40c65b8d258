//! Cross rates between currencies.
