"""The sixteen experiments of Norris et al. 2019, on any table."""
