"""Who may do what: keys, scopes, and the rules that hold while there is no key."""
