//! Stages: bounded queues, batch handlers, thread pools and their controllers.
