"""What a machine holds for spikes: queues, calendars and synapses."""
