"""The layout tree and the page, written out in each markup."""
