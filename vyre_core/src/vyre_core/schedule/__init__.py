"""Plan to plan: fuses launches and runs repeats in registers, where the cost model says it pays."""
