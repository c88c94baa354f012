"""The delegate: choosing nodes, getting a plan for each partition, running it on a device, and reporting."""
