"""Every public call beside its peer. To add a row, decorate a function with `row` in any module of this folder."""
