"""Detection and repair of sensor defects: dead lines, stripes and impulses."""
