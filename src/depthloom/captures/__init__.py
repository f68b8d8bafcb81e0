"""Whatever holds frames. A format lists a `Capture`, its entries load as recorded, and `prepare` fits them to a job."""
