"""Alert rules, and the webhook that is sent when one starts failing or recovers."""
